/** A tab list. The panel of the selected tab has the class `selected`. */
export class Tabs {
  private readonly tabs: HTMLElement[];

  constructor(
    list: HTMLElement,
    private readonly onSelect?: (panelId: string) => void,
  ) {
    this.tabs = [...list.querySelectorAll<HTMLElement>('[role=tab]')];
    for (const tab of this.tabs) {
      tab.onclick = () => this.select(panelOf(tab));
      if (tab.ariaSelected === 'true') this.select(panelOf(tab));
    }
  }

  select(panelId: string): void {
    for (const tab of this.tabs) {
      const selected = panelOf(tab) === panelId;
      tab.ariaSelected = String(selected);
      document.getElementById(panelOf(tab))?.classList.toggle('selected', selected);
    }
    this.onSelect?.(panelId);
  }
}

function panelOf(tab: HTMLElement): string {
  return tab.getAttribute('aria-controls') ?? '';
}
