import { DOMWidgetView } from '@jupyter-widgets/base';
import type { WidgetManager } from '@jupyter-widgets/jupyterlab-manager';
import { PathExt } from '@jupyterlab/coreutils';

const ARROWS: Record<string, [number, number]> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1]
};

let release: Promise<void> | null = null;

/** Pressing a button ends the edit of a field, whose redraws would move or replace the button mid-click. */
function holdStill(): void {
  const held = new AbortController();
  release = new Promise(resolve => {
    const letGo = () => {
      held.abort();
      setTimeout(() => {
        release = null;
        resolve();
      });
    };
    document.addEventListener('pointerup', letGo, { signal: held.signal, capture: true });
    document.addEventListener('pointercancel', letGo, { signal: held.signal, capture: true });
  });
}

/** The view of `widgets.clickable.Clickable`: HTML whose buttons report to the kernel. */
export function clickableView(openFile: (path: string) => void): typeof DOMWidgetView {
  return class ClickableView extends DOMWidgetView {
    private drawn = '';

    render(): void {
      this.el.classList.add('jupyter-widgets');
      this.el.addEventListener('click', event => this.click(event));
      this.el.addEventListener('keydown', event => this.moveInGrid(event));
      this.el.addEventListener('pointerdown', ({ button, target }) => {
        // A menu or a scroll bar may keep the release to itself.
        if (button === 0 && (target as HTMLElement).closest('button')) {
          holdStill();
        }
      });
      this.listenTo(this.model, 'change:value', this.draw);
      this.draw();
      // A dialog's heading takes the keyboard, once the dialog is in the page.
      void this.displayed.then(() => this.el.querySelector<HTMLElement>('[data-focus]')?.focus());
    }

    /** Replace the HTML, and keep the keyboard's place and the scroll position. */
    private draw(): void {
      if (release || this.drawn === this.model.get('value')) {
        void release?.then(() => this.draw());
        return;
      }
      const active = document.activeElement;
      const place = this.buttons().findIndex(button => button === active);
      const { scrollTop = 0, scrollLeft = 0 } = this.el.querySelector('.rh-scroll') ?? {};
      this.el.innerHTML = this.drawn = this.model.get('value');
      this.el.querySelector('.rh-scroll')?.scrollTo(scrollLeft, scrollTop);
      if (place >= 0) {
        const buttons = this.buttons();
        const action = (active as HTMLElement).dataset.action;
        const same = buttons.find(button => button.dataset.action === action);
        (same ?? buttons[Math.min(place, buttons.length - 1)])?.focus({ preventScroll: true });
      }
    }

    private buttons(): HTMLElement[] {
      return Array.from(this.el.querySelectorAll('button'));
    }

    private click(event: MouseEvent): void {
      const { action, open } = (event.target as HTMLElement).closest('button')?.dataset ?? {};
      if (action) {
        this.send(JSON.parse(action));
      } else if (open) {
        // The kernel gives paths from its own folder, which is that of its session.
        const { sessionContext } = (this.model.widget_manager as WidgetManager).context;
        openFile(PathExt.join(PathExt.dirname(sessionContext.path), open));
      }
    }

    private moveInGrid(event: KeyboardEvent): void {
      const cell = (event.target as HTMLElement).closest<HTMLTableCellElement>('.rh-grid :is(td, th)');
      if (cell && event.key in ARROWS) {
        const [down, across] = ARROWS[event.key];
        const row = cell.closest('table')!.rows[cell.closest('tr')!.rowIndex + down];
        row?.cells[cell.cellIndex + across]?.querySelector('button')?.focus();
        event.preventDefault();
        event.stopPropagation();
      }
    }
  };
}
