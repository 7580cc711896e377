// A pause as a card, which stays in its place once it is settled. The chat and the inbox share it.

import { get, linkTo, pathOf, post } from "./api.js";
import { Decisions } from "./decisions.js";
import { attempt, fill, h, icon, problem } from "./dom.js";
import { result } from "./files.js";
import { ago, exact, fields, moment, passage, pretty, visible } from "./format.js";
import { placeOf } from "./journal.js";
import { GONE, headingOf, namesOf, outcome, sentenceOf, verdictOf } from "./outcomes.js";

const KINDS = {
  approval: { title: "Approval needed", icon: "pause", does: " wants to run ", did: " asked to run " },
  question: { title: "Question", icon: "pause", does: " asks", did: " asked" },
  external: { title: "Result needed", icon: "pause", does: " waits for the result of ", did: " waited for the result of " },
  in_doubt: { title: "Outcome unknown", icon: "alert", does: " was running ", did: " was running " },
};
const VERDICTS = { approve: "approved", reject: "rejected", answer: "answered" };
const ICONS = { rejected: "cross", withdrawn: "cross", cancelled: "cross", settled: "cross" };

export class PauseCard {
  /** The event that closed it. */
  closed = null;
  isOpen = false;
  /** The verdict that the server took from this card. */
  #sent = "";
  #lost = false;
  #erased = false;
  #drawn = "";
  #story = null;
  #reading = false;
  #arguments;
  #wasEdited = false;
  #parts = { header: h("header"), does: h("span"), count: h("p.muted.approvers", { role: "status" }), story: h("div.story"), outcome: h("div.outcome", { role: "status", tabindex: -1 }), trouble: h("div") };

  /** With `needsStory`, no button is offered before the evidence and a doubt's key are shown.
   * With `isPlain` the caller may not read the journal, so the card names no agent and asks for no story. */
  constructor(conversation, pause, { needsStory, isPlain, onSettled = () => this.#parts.outcome.focus({ preventScroll: true }) }) {
    Object.assign(this, { conversation, pause, needsStory, isPlain, onSettled, kind: KINDS[pause.kind] });
    this.decisions = new Decisions(pause, (verb, body) => this.#decide(verb, body));
    const { header, does, count, story, outcome, trouble } = this.#parts;
    const isCall = pause.kind !== "question";
    this.#arguments = fields(isCall ? Object.entries(pause.arguments) : []);
    this.element = h(
      "section.card",
      {},
      header,
      isPlain ? isCall && h("p.who", {}, h("bdi", {}, exact(pause.tool)))
        : h("p.who", {}, h("bdi", {}, exact(pause.path.join(" › "))), does, isCall && h("code", {}, exact(pause.tool))),
      pause.reason && !isPlain && passage("p.reason", pause.reason),
      pause.fork && h("p.forked", {}, icon("fork"), h("span", {}, "This is in a fork. See what was decided in ", h("a", { href: linkTo(pause.fork) }, "the original"), ".")),
      story,
      this.#arguments,
      count,
      pause.deadline && h("p.muted.deadline", {}, `It counts as rejected after ${moment(pause.deadline)}.`),
      outcome, this.decisions.form, this.decisions.actions, trouble,
    );
  }

  /** `open` is the pause as the server lists it for this caller, or else `closed` is what closed it, if that is known. */
  show(open, closed = null) {
    if (open) this.#follow(open);
    [this.isOpen, this.closed] = [Boolean(open), open ? null : closed];
    if (open && this.needsStory && !this.#story) this.read();
    this.#draw();
  }

  /** One of several approvers may have edited the call. */
  #follow(open) {
    if (open.approvers > 1 && pretty(open.arguments) !== pretty(this.pause.arguments)) {
      this.#arguments.replaceWith((this.#arguments = fields(Object.entries(open.arguments))));
      this.#wasEdited = true;
    }
    this.pause = this.decisions.pause = open;
  }

  /** Ask the server what led to it, and whether it is still open. */
  async read() {
    if (this.#reading || this.#erased || this.isPlain) return;
    this.#reading = true;
    try {
      const story = await get(this.#path());
      if (!this.#story) fill(this.#parts.story, this.#told(story));
      this.#story = story;
      if (story.pause) this.#follow(story.pause);
      if (!story.open) [this.isOpen, this.closed] = [false, { kind: "settled", seq: 0, ...story.closed, endorsed: story.endorsed }];
    } catch (error) {
      if (error.status === 404) this.#erase();
      else if (!this.#story) fill(this.#parts.story, problem(error.message));
    }
    this.#reading = false;
    this.#draw();
  }

  /** A settled card is not in the server's list, so it asks whether its own event is still there. */
  async checkErased() {
    if (this.#erased || this.isPlain) return;
    try {
      const { events } = await get(pathOf(this.conversation, `/events?limit=1&after=${placeOf(this.pause.id) - 1}`));
      if (!["paused", "settled"].includes(events[0]?.kind)) this.#erase();
    } catch (error) {
      if (error.status === 404) this.#erase();
    }
  }

  #path(rest = "") {
    return pathOf(this.conversation, `/pauses/${this.pause.id}${rest}`);
  }

  #told({ began, key, evidence }) {
    if (this.pause.kind !== "in_doubt") return evidence && result(this.conversation, evidence);
    return began && fields([["Began", new Date(began * 1000).toISOString().replace("T", " ").replace("Z", " UTC")], ...(key ? [["Key", key]] : [])]);
  }

  #erase() {
    this.#settle();
    [this.#erased, this.isOpen] = [true, false];
    this.decisions.close(true);
    fill(this.element, h("p.muted.erased", { role: "status" }, "This conversation was erased."));
    this.element.dispatchEvent(new Event("erased", { bubbles: true }));
  }

  #decide(verb, body) {
    attempt(this.element, this.#parts.trouble, async () => {
      const given = body();
      // Another approver may edit the call at any moment, so the server is told which arguments were read.
      const isShared = verb === "approve" && this.pause.approvers > 1;
      try {
        await post(this.#path(`/${verb}?wait=false`), isShared ? { ...given, seen: this.pause.arguments } : given);
        if (isShared) (this.decisions.close(true), (this.#drawn = ""));
        else this.#sent = given.outcome ?? VERDICTS[verb];
      } catch (error) {
        if (error.status === 409 || error.status === 404) await this.read();
        if (this.isOpen) throw error;
        this.#lost = true;
      }
      if (!this.closed) this.read();
    }).then(() => {
      this.#draw();
      // A refusal stands below the buttons, which may be the last thing on the screen.
      if (this.isOpen) this.#parts.trouble.firstElementChild?.scrollIntoView({ block: "nearest" });
    });
  }

  /** It keeps its height, so that the next card stays where it is. */
  #settle() {
    this.element.style.minHeight ||= `${this.element.offsetHeight}px`;
    this.element.className = "card settled";
    this.element.removeAttribute("aria-label");
  }

  #draw() {
    const { pause, kind } = this;
    const closed = this.closed === GONE && this.#sent ? { ...GONE, kind: "decided", by: "You", verdict: this.#sent } : this.closed;
    const offered = this.isOpen && !this.#sent && !(this.needsStory && !this.#story);
    const stamp = [offered, this.isOpen, closed?.seq, this.#sent, this.#lost, this.element.ariaBusy && closed, pause.approved_by, pause.verbs, this.#wasEdited && pretty(pause.arguments)].join();
    if (this.#erased) return;
    this.time && fill(this.time, ago(pause.raised));
    if (stamp === this.#drawn) return;
    this.#drawn = stamp;
    const focused = this.element.contains(document.activeElement);
    if (closed || this.#sent) this.#settle();
    else Object.assign(this.element, { className: `card pause ${pause.kind}`, ariaLabel: `${kind.title}: ${pause.tool}` });
    this.time = h("time", { title: moment(pause.raised) }, ago(pause.raised));
    fill(this.#parts.header, icon(closed ? (ICONS[verdictOf(closed)] ?? "check") : kind.icon), h("h3", {}, closed ? headingOf(closed) : kind.title),
      !closed && pause.hold && h("span.tag", {}, "for a reviewer"), pause.task && !this.isPlain && h("span.tag", {}, `task ${visible(pause.task)}`), pause.fork && h("span.tag", {}, "fork"), this.time);
    fill(this.#parts.does, closed ? kind.did : kind.does);
    fill(this.#parts.count, !closed && pause.approvers > 1 && this.#count());
    fill(this.#parts.outcome, closed ? outcome(closed, pause) : this.#sent && h("p.muted", {}, "Recorded."));
    if (offered) return this.decisions.offer();
    // Two tabs of one caller can both be told yes, and then the journal says whose word it was.
    const lost = this.#lost || (closed && this.#sent && this.#sent !== verdictOf(closed));
    this.decisions.close(this.#sent && !lost);
    if (closed && !this.element.ariaBusy) fill(this.#parts.trouble, this.#bypassed(lost));
    if (focused && !this.element.contains(document.activeElement)) this.onSettled();
  }

  #count() {
    const { approvers, approved_by: names } = this.pause;
    const edited = this.#wasEdited && h("b.warning", {}, "The arguments were edited. Read them again. ");
    return [edited, `It needs ${approvers} different approvers.`, names.length > 0 && ` ${visible(namesOf(names))} ${names.length > 1 ? "have" : "has"} approved.`];
  }

  #bypassed(lost) {
    const kept = this.decisions.hasText ? " What you typed is kept above, and was not sent." : "";
    const first = visible(sentenceOf(this.closed, this.pause.tool));
    return (lost || kept) && problem(`This was settled first: ${first}.${lost ? " Your decision was not recorded." : ""}${kept}`);
  }
}
