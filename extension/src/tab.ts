import { registerWidgetManager } from '@jupyter-widgets/jupyterlab-manager';
import type { JupyterFrontEnd } from '@jupyterlab/application';
import { Dialog, MainAreaWidget, SessionContext, showDialog } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { OutputAreaModel, SimplifiedOutputArea } from '@jupyterlab/outputarea';
import type { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import type { Message } from '@lumino/messaging';
import { Signal } from '@lumino/signaling';

/** What a page reload needs to find a tab's kernel again. `file` is a project or a map in `cwd`. */
export type Place = { id: string; cwd: string; file: string };

/** A tab that shows one Workbench, and owns the kernel that runs it. */
export class WorkbenchTab extends MainAreaWidget<SimplifiedOutputArea> {
  private readonly session: SessionContext;
  private restarted = false;

  constructor(
    readonly place: Place,
    services: JupyterFrontEnd['serviceManager'],
    renderers: IRenderMimeRegistry
  ) {
    const model = new OutputAreaModel({ trusted: true });
    super({ content: new SimplifiedOutputArea({ model, rendermime: renderers.clone() }) });
    this.id = `relate-harmonize-${place.id}`;
    this.title.label = place.file || 'Workbench';
    this.addClass('rh-tab');
    this.toolbar.hide();
    this.session = new SessionContext({
      kernelManager: services.kernels,
      sessionManager: services.sessions,
      specsManager: services.kernelspecs,
      path: PathExt.join(place.cwd, this.id),
      name: 'Workbench',
      type: 'relate-harmonize',
      kernelPreference: { name: 'python3' }
    });
    void this.start();
  }

  private async start(): Promise<void> {
    this.say('Starting the Workbench…');
    if (await this.session.initialize()) {
      return this.say('The Workbench needs the "python3" kernel. Run: python -m ipykernel install --user');
    }
    await this.session.ready;
    // The widget manager serves documents. Of one, it needs only the session.
    const context = {
      sessionContext: this.session,
      model: { getMetadata: () => undefined },
      saveState: new Signal(this)
    };
    const manager = registerWidgetManager(context as never, this.content.rendermime, [].values());
    this.disposed.connect(() => manager.dispose());
    this.session.statusChanged.connect(this.followKernel, this);
    this.session.kernelChanged.connect(() => this.followKernel(this.session, 'dead'), this);
    await this.display();
  }

  /** A kernel that already holds this Workbench shows it again; a new one recovers its project. */
  private async display(): Promise<void> {
    const outputs = this.content.model;
    const future = this.call('show');
    if (future) {
      future.onIOPub = ({ header, content }) => {
        if (['display_data', 'error'].includes(header.msg_type)) {
          outputs.clear();
          outputs.add({ ...content, output_type: header.msg_type } as never);
        }
      };
      await future.done;
    }
  }

  private followKernel(_: unknown, status: string): void {
    if (status === 'restarting' || status === 'autorestarting') {
      this.say('Python stopped. Restarting it, and recovering your project…');
      this.restarted = true;
    } else if (status === 'idle' && this.restarted) {
      this.restarted = false;
      void this.display();
    } else if (status === 'dead') {
      this.say('Python was shut down. Reload this page to recover your project.');
    }
  }

  private call(name: string) {
    // A JSON string is also a Python string, so a file's name cannot become code.
    const literals = [this.place.id, this.place.file].map(text => JSON.stringify(text)).join(', ');
    const code = `from relate_harmonize.widgets import tab; tab.${name}(${literals})`;
    return this.session.session?.kernel?.requestExecute({ code, store_history: false });
  }

  private say(text: string): void {
    this.content.model.clear();
    this.content.model.add({ output_type: 'stream', name: 'stdout', text });
  }

  protected onCloseRequest(_: Message): void {
    void this.closeIfAgreed();
  }

  private async closeIfAgreed(): Promise<void> {
    if (this.node.querySelector('.rh-unsaved, [role=progressbar]')) {
      const { button } = await showDialog({
        title: 'Close the Workbench?',
        body: 'It has unsaved changes or work in progress, which closing discards.',
        buttons: [Dialog.cancelButton({ label: 'Keep working' }), Dialog.warnButton({ label: 'Discard' })],
        defaultButton: 0
      });
      if (!button.accept) {
        return;
      }
    }
    Signal.disconnectReceiver(this);
    const forgotten = this.call('forget')?.done;
    this.dispose();
    try {
      await forgotten;
    } finally {
      await this.session.shutdown();
      this.session.dispose();
    }
  }
}
