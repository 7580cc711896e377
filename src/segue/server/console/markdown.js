// An agent's answer as Markdown. markdown-it parses it, and its tokens become elements here: no HTML is ever parsed.

import { h } from "./dom.js";
import { indented, passage, visible } from "./format.js";
import MarkdownIt from "./vendor/markdown-it.js";

/** Past this, laying an answer out would freeze the page. */
const MAX_CHARACTERS = 100_000;
const FOLLOWED = /^(https?:\/\/|mailto:)/i;
const parser = new MarkdownIt({ html: false, breaks: true });
// In a chat each line stands as it was written, so one that is not indented ends a list, with no blank line before it.
const endsList = (state, line, _end, probing) => probing && state.sCount[line] < state.blkIndent;
parser.block.ruler.before("paragraph", "ends_list", endsList, { alt: ["paragraph"] });

const link = (href, ...words) =>
  FOLLOWED.test(href) ? h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, words) : h("span", { title: href }, words);

function opened(token) {
  if (token.tag === "a") return link(token.attrGet("href"));
  const align = token.attrGet("style")?.replace("text-align:", "to-");
  return h(token.tag, { start: token.attrGet("start"), class: align, dir: token.block && token.level === 0 && "auto" });
}

function leaf(token) {
  const text = visible(token.content);
  if (token.type === "image") return link(token.attrGet("src"), `[image${text && `: ${text}`}]`); // never loaded
  if (token.type === "code_inline") return h("code", {}, text);
  if (token.tag === "code") return h("pre", {}, text);
  return token.tag === "br" || token.tag === "hr" ? h(token.tag) : text;
}

function grow(root, tokens) {
  const open = [root];
  for (const token of tokens) {
    if (token.hidden) continue; // a paragraph of a tight list
    if (token.type === "inline") grow(open.at(-1), token.children);
    else if (token.nesting > 0) open.push(open.at(-1).appendChild(opened(token)));
    else if (token.nesting < 0) open.pop();
    else open.at(-1).append(leaf(token));
  }
  return root;
}

/** What was `streamed` has been on the screen whole, and must not fold under its reader. */
export function answer(text, streamed) {
  if (text.length > MAX_CHARACTERS) return streamed ? h("div.text", { dir: "auto" }, visible(text)) : passage("div.text", text);
  const json = indented(text);
  return json === text ? grow(h("div.prose"), parser.parse(text, {})) : h("pre.text", {}, visible(json));
}
