import { DOMWidgetModel, IJupyterWidgetRegistry } from '@jupyter-widgets/base';
import { ILayoutRestorer, JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, WidgetTracker } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { ABCWidgetFactory, DocumentRegistry, DocumentWidget } from '@jupyterlab/docregistry';
import { IDefaultFileBrowser } from '@jupyterlab/filebrowser';
import { ILauncher } from '@jupyterlab/launcher';
import { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import { LabIcon } from '@jupyterlab/ui-components';
import { UUID } from '@lumino/coreutils';
import { Widget } from '@lumino/widgets';

import { clickableView } from './clickable';
import { Place, WorkbenchTab } from './tab';

const NAME = 'relate-harmonize';
const OPEN = `${NAME}:open`;
const OPEN_SELECTED = `${NAME}:open-selected`;
const MAP_OR_PROJECT = /(\.rhproj|\.xlsx|(^|\/)(variables|rules)\.csv)$/i;

const icon = new LabIcon({
  name: `${NAME}:icon`,
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path d="M4 17v-6h8v6M8 11V4h12v13" fill="none" stroke="#8a8a8a" stroke-width="2"/>
    <g fill="#0072b2"><circle cx="4" cy="19" r="3"/><circle cx="12" cy="19" r="3"/></g>
    <circle cx="20" cy="19" r="3" fill="#e69f00"/></svg>`
});

function activate(
  app: JupyterFrontEnd,
  renderers: IRenderMimeRegistry,
  widgets: IJupyterWidgetRegistry,
  browser: IDefaultFileBrowser,
  launcher: ILauncher | null,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null
): void {
  const tracker = new WidgetTracker<WorkbenchTab>({ namespace: NAME });

  function open({ id = UUID.uuid4(), cwd = browser.model.path, file = '' }: Partial<Place>): WorkbenchTab {
    let tab = tracker.find(({ place }) => file !== '' && place.file === file && place.cwd === cwd);
    if (!tab) {
      tab = new WorkbenchTab({ id, cwd, file }, app.serviceManager, renderers);
      tab.title.icon = icon;
      app.shell.add(tab, 'main');
      void tracker.add(tab);
    }
    app.shell.activateById(tab.id);
    return tab;
  }
  const openPath = (path: string) => open({ cwd: PathExt.dirname(path), file: PathExt.basename(path) });
  const selected = () => Array.from(browser.selectedItems())[0]?.path ?? '';

  app.commands.addCommand(OPEN, {
    label: args => (args.isPalette ? 'Open the Cohort Workbench' : 'Cohort Workbench'),
    caption: 'Harmonize, relate and impute cohort studies',
    icon: args => (args.isPalette ? undefined : icon),
    execute: args => open(args as Partial<Place>)
  });
  app.commands.addCommand(OPEN_SELECTED, {
    label: 'Open in Cohort Workbench',
    icon: icon.bindprops({ stylesheet: 'menuItem' }),
    isVisible: () => MAP_OR_PROJECT.test(selected()),
    execute: () => openPath(selected())
  });
  app.contextMenu.addItem({ command: OPEN_SELECTED, selector: '.jp-DirListing-item', rank: 1.5 });
  launcher?.add({ command: OPEN, category: 'Other', rank: -1 });
  palette?.addItem({ command: OPEN, category: NAME, args: { isPalette: true } });
  void restorer?.restore(tracker, {
    command: OPEN,
    args: tab => tab.place,
    name: tab => tab.place.id,
    when: app.serviceManager.ready
  });

  // A double click opens a document. A project's document only hands over to the Workbench.
  class ProjectOpener extends ABCWidgetFactory<DocumentWidget> {
    protected createNewWidget(context: DocumentRegistry.Context): DocumentWidget {
      const placeholder = new DocumentWidget({ content: new Widget(), context });
      void Promise.all([context.ready, app.restored]).then(() => {
        openPath(context.path);
        placeholder.dispose();
      });
      return placeholder;
    }
  }
  app.docRegistry.addFileType({ name: NAME, displayName: 'Project', extensions: ['.rhproj'], icon });
  app.docRegistry.addWidgetFactory(
    new ProjectOpener({ name: 'Cohort Workbench', fileTypes: [NAME], defaultFor: [NAME], readOnly: true })
  );

  const ClickableView = clickableView(path => void app.commands.execute('docmanager:open', { path }));
  widgets.registerWidget({
    name: NAME,
    version: '1.0.0',
    exports: { ClickableModel: DOMWidgetModel, ClickableView }
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: `${NAME}:workbench`,
  description: 'Opens the Workbench in a tab of its own',
  autoStart: true,
  requires: [IRenderMimeRegistry, IJupyterWidgetRegistry, IDefaultFileBrowser],
  optional: [ILauncher, ICommandPalette, ILayoutRestorer],
  activate
};

export default plugin;
