// The cards of one conversation's pauses.

import { placeOf } from "./journal.js";
import { PauseCard } from "./pauses.js";

const CARDS = 50;

/** One card for each pause. The row says what this caller may do about it, and the journal what closed it. */
export class Cards {
  #cards = new Map();
  #apart = new Map();

  constructor(session, me, onSettled) {
    Object.assign(this, { session, me, journal: session.journal, onSettled });
  }

  #open(place) {
    const closed = this.journal.closings.get(place);
    // The row may lag behind the journal. But a doubt outlasts a cancel, and a fork asks again.
    if (closed && ["decided", "received", "taken"].includes(closed.kind) && closed.seq > this.journal.forkedAt) return null;
    return this.session.row?.pending.find((pause) => placeOf(pause.id) === place);
  }

  at(place, raised) {
    if (!this.#cards.has(place)) {
      const pause = this.#open(place) ?? raised;
      // The evidence of the root's calls is in the chat already.
      const needsStory = pause.kind === "in_doubt" || Boolean(this.journal.events[place - 1]?.frame);
      this.#cards.set(place, new PauseCard(this.session.id, pause, { needsStory, isPlain: this.me.confined, onSettled: this.onSettled }));
    }
    return this.#cards.get(place);
  }

  /** Bring them up to date, and give those that have no place from `seq` on. They stay until the next turn. */
  update(seq) {
    const isApart = (place) => place < seq || this.journal.events[place - 1]?.kind === "settled";
    for (const [place, turn] of this.#apart) if (!isApart(place) || (turn < this.journal.turns && !this.#open(place))) this.#apart.delete(place);
    for (const pause of (this.session.row?.pending ?? []).filter((each) => isApart(placeOf(each.id))).slice(0, CARDS)) {
      this.at(placeOf(pause.id), pause);
      this.#apart.set(placeOf(pause.id), this.journal.turns);
    }
    for (const [place, card] of this.#cards) card.show(this.#open(place), this.journal.closings.get(place));
    return [...this.#apart.keys()].map((place) => this.#cards.get(place).element);
  }
}
