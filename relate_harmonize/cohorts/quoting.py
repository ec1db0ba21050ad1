"""Messages that quote cells. A cell may be an id or a birth date, so displays leave the quotes out."""

from ..support.errors import HarmonizeError


def quoting(message: str, examples: str) -> str:
    """The message with any examples, in brackets, where it has `{examples}`."""
    return message.replace("{examples}", f" ({examples})" if examples else "")


class CellError(HarmonizeError):
    """Bad cells, which `examples` quotes."""

    def __init__(self, message: str, examples: str = "") -> None:
        super().__init__(quoting(message, examples))
        self.message, self.examples = message, examples
