// All that a reader chose is in the address, after the #, and the page is drawn from that alone.
const parse = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));
const addressOf = (state) => `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;
let draw;

/** Draw the page now, and again whenever the address changes. */
function follow(drawState) {
  draw = () => {
    const focused = document.activeElement?.dataset?.focus;
    drawState(parse(location.hash));
    // What had the focus may have been drawn anew.
    const again = focused && document.querySelector(`section:not([hidden]) [data-focus="${CSS.escape(focused)}"]`);
    if (again) again.focus({ preventScroll: true });
  };
  // After Back, a browser puts old choices into the controls once the page is shown.
  for (const control of document.querySelectorAll("select, input")) control.autocomplete = "off";
  addEventListener("hashchange", draw);
  addEventListener("pageshow", ({ persisted }) => persisted && draw());
  draw();
}

/** Typing and arrow keys replace the address, so that Back does not go through every key. */
function go(state, { replace = false } = {}) {
  if (addressOf(state) !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", addressOf(state));
  draw();
}

function markNavigation(isCurrent) {
  for (const link of document.querySelectorAll("nav a[href^='#']")) {
    const current = isCurrent(parse(link.hash));
    if (current && !link.ariaCurrent) link.parentElement.scrollLeft = link.offsetLeft - link.parentElement.offsetLeft - 24;
    link.ariaCurrent = current ? "page" : null;
  }
}
