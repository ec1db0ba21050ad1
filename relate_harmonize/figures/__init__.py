"""One plain function per figure, from plain frames to a matplotlib Figure that no other code shares."""
