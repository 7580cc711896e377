// An HTML file of a conversation, in a frame that has no origin, runs no script and loads nothing.

import { pathOf, request } from "./api.js";
import { visible } from "./format.js";

const { id, digest, name } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const caption = document.querySelector("p");
try {
  const response = await request(pathOf(id, `/files/${encodeURIComponent(digest)}`));
  document.querySelector("iframe").srcdoc = await response.text();
  document.title = visible(name);
  caption.textContent = `${visible(name)} is a file from a conversation, and no page of the console.`;
} catch (error) {
  caption.textContent = error.message;
}
