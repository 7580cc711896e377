// A pointer decides only a card that has stood still. A click that was aimed before the card came is not meant for it.

const STILL_MS = 600;
const timers = new WeakMap();

/** Make the deciding buttons in `actions` deaf to the pointer for a moment. The keyboard aims by focus, and is heard. */
export function disarm(actions) {
  const mark = (off) => actions.querySelectorAll(".decides").forEach((each) => each.setAttribute("aria-disabled", String(off)));
  mark(true);
  clearTimeout(timers.get(actions));
  timers.set(actions, setTimeout(() => mark(false), STILL_MS));
}

/** However slow a double click is, its second half is not aimed. */
export const isAimed = (click) => click.detail === 0 || (click.detail === 1 && click.currentTarget.getAttribute("aria-disabled") !== "true");

/** Disarms the cards in `scroller` that move. Call the result after drawing, with how far the page scrolled by itself. */
export function steady(scroller, column) {
  const places = new WeakMap();
  let drift = 0;
  function check(scrolled = 0) {
    drift += scrolled;
    for (const actions of column.querySelectorAll(".pause .actions")) {
      const place = actions.getBoundingClientRect().top + scroller.scrollTop - drift;
      if (!(Math.abs(places.get(actions) - place) < 4)) {
        places.set(actions, place);
        disarm(actions);
      }
    }
  }
  new ResizeObserver(() => check()).observe(column);
  return check;
}
