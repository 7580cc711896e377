// Attachments, both ways.

import { pathOf, request } from "./api.js";
import { button, fill, h, icon } from "./dom.js";
import { count, filesOf, passage, textOf, visible } from "./format.js";

// SVG is left out: opened from a blob's address, it would be a page of this origin.
const PICTURES = new Set(["image/png", "image/jpeg", "image/gif", "image/webp"]);
const MAX_FILES = 99;
/** What a request holds besides its text and its files' bytes, and again for each file. */
const WRAPPING = 1024;
const EVIDENCE = 20_000;

const bytesOf = async (conversation, part) => (await request(pathOf(conversation, `/files/${part.digest}`))).arrayBuffer();

export const asFile = async (conversation, part) =>
  new File([await bytesOf(conversation, part)], part.name || "attachment", { type: part.media_type });

function view(id, { digest, name = "" }) {
  // A tab that is opened so gets a copy of this one's token.
  window.open(new URL(`viewer.html#${new URLSearchParams({ id, digest, name })}`, import.meta.url));
}

export function attachment(conversation, part) {
  const name = visible(part.name || part.media_type || part.type);
  const address = async (type) => {
    const url = URL.createObjectURL(new Blob([await bytesOf(conversation, part)], { type }));
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
    return url;
  };
  const lost = () => fill(chip, icon("alert"), `${name} could not be loaded`);
  const save = (href) => h("a", { href, download: part.name || "attachment" }).click();
  const chip = button(".chip", [icon("clip"), name], () => address("application/octet-stream").then(save, lost));
  const opener = /^text\/html\b/.test(part.media_type) &&
    button(".chip", [icon("open"), "Open"], () => view(conversation, part), { "aria-label": `Open ${name}` });
  const holder = h("div.attachment", {}, h("div.chips", {}, chip, opener));
  if (PICTURES.has(part.media_type)) address(part.media_type).then((src) => holder.prepend(h("img", { src, alt: name })), lost);
  return holder;
}

/** A tool's result that has a file. Its text may be an outsider's, and stays literal. */
export const result = (conversation, { tool, content }) =>
  h("div.evidence", {}, h("p.muted", {}, "From ", h("code", {}, visible(tool))),
    textOf(content) && passage("div.text", textOf(content), visible, EVIDENCE), filesOf(content).map((part) => attachment(conversation, part)));

function size(bytes, round) {
  const [unit, name] = bytes < 2 ** 20 ? [2 ** 10, "KiB"] : [2 ** 20, "MiB"];
  return `${round((bytes / unit) * 10) / 10} ${name}`;
}

/** Why the last of `files` does not fit into a message, if it does not. A request carries files in base64. */
export function tooLarge(files, text, limits) {
  const last = files.at(-1);
  if (!last) return "";
  if (files.length > MAX_FILES) return `${last.name} is one too many: a message takes ${MAX_FILES} files.`;
  const left = limits.body_bytes - new Blob([JSON.stringify(text)]).size - WRAPPING * (files.length + 1);
  const room = Math.max(0, Math.min(limits.attachment_bytes, left * 0.75));
  const total = files.reduce((sum, file) => sum + file.size, 0);
  if (total <= room) return "";
  const together = last.size > room ? "" : `, which makes ${size(total, Math.ceil)} in ${count(files.length, "file")}`;
  return `${last.name} is ${size(last.size, Math.ceil)}${together}. A message can carry ${size(room, Math.floor)} of files.`;
}

/** Let files be dropped on `element`. */
export function takeDrops(element, take) {
  const over = (isOver, then) => (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault(); // or the browser would leave the page for the file
    element.classList.toggle("dropping", isOver);
    then?.(event.dataTransfer.files);
  };
  Object.assign(element, { ondragover: over(true), ondragleave: over(false), ondrop: over(false, take) });
}

export async function contentOf({ text, files }) {
  return files.length ? [...(text.trim() ? [{ type: "text", text }] : []), ...(await Promise.all(files.map(asPart)))] : text;
}

const asPart = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
    reader.onload = () =>
      resolve({
        type: PICTURES.has(file.type) ? "image" : "file",
        data: reader.result.slice(reader.result.indexOf(",") + 1),
        media_type: file.type || "application/octet-stream",
        name: file.name.slice(-200),
      });
    reader.readAsDataURL(file);
  });
