// A form for a value that must fit a JSON Schema. The server checks the value, so this only has to ask for it well.

import { h } from "./dom.js";
import { parse, pretty, visible } from "./format.js";

const DEPTH = 4;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i;

export const isText = (schema) => schema?.type === "string" && !schema.enum && !schema.format;

/** Text stays text, unless it is a JSON object or list. */
export function asValue(text) {
  try {
    return /^\s*[[{]/.test(text) ? parse(text) : text;
  } catch {
    return text;
  }
}

/** Without its `$ref`, and without the `null` that makes it optional. */
function resolved(schema, root) {
  const options = schema.anyOf?.filter((option) => option.type !== "null");
  if (options?.length === 1) return { ...resolved(options[0], root), ...schema, anyOf: undefined, nullable: true };
  return { ...root.$defs?.[schema.$ref?.split("/").at(-1)], ...schema };
}

const choicesOf = (schema) => schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" ? [true, false] : null);
const wordFor = (choice) => (typeof choice === "boolean" ? (choice ? "Yes" : "No") : visible(pretty(choice)));

function asNumber(text, label) {
  if (!NUMBER.test(text.trim())) throw new Error(`${label} must be a number, such as 12 or 3.5.`);
  return parse(text.trim());
}

function asJson(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

/** The element for one value, and what its text means. */
function control(schema, root, label, isWhole) {
  const choices = choicesOf(schema);
  if (choices) return [h("select", {}, h("option", { value: "" }, "Choose…"), choices.map((choice, i) => h("option", { value: i }, wordFor(choice)))), (text) => choices[text]];
  if (["integer", "number"].includes(schema.type)) return [h("input", { inputmode: schema.minimum >= 0 ? "decimal" : null }), (text) => asNumber(text, label)];
  if (schema.type === "string") return [isWhole && isText(schema) ? h("textarea", { rows: 2 }) : h("input", { type: schema.format === "date" ? "date" : "text" }), (text) => text];
  const item = schema.type === "array" && resolved(schema.items ?? {}, root);
  if (item?.type === "string") {
    const placeholder = item.enum ? `One to a line, of: ${item.enum.join(", ")}` : "One to a line";
    return [h("textarea", { rows: 3, placeholder }), (text) => text.split("\n").filter((line) => line.trim())];
  }
  const isTyped = schema.type || schema.anyOf || schema.oneOf;
  return [h("textarea", { rows: 2, class: isTyped && "code", placeholder: isTyped && "JSON" }), isTyped ? asJson : asValue];
}

/** `typed` has the text of each field, by its path, and is kept current. `read` gives the value, or throws. */
export function schemaForm(root, label, typed, onInput) {
  const hint = ({ description, default: given }) =>
    (description || given != null) && h("small", {}, visible([description, given != null && `If left empty: ${wordFor(given)}`].filter(Boolean).join(" ")));

  function group(schema, path, name, required) {
    const parts = Object.entries(schema.properties).map(([key, inner]) => [key, part(inner, [...path, key], inner.title ?? key, schema.required?.includes(key))]);
    const isEmpty = () => parts.every(([, each]) => each.isEmpty());
    const read = () => Object.fromEntries(parts.map(([key, each]) => [key, each.read()]));
    const element = h("fieldset", {}, path.length > 0 && h("legend", {}, visible(name)), parts.map(([, each]) => each.element));
    return { element, isEmpty, read: () => (isEmpty() && (!required || schema.nullable) ? (required ? null : undefined) : read()) };
  }

  function part(given, path, name, required) {
    const schema = resolved(given, root);
    if (schema.properties && path.length < DEPTH) return group(schema, path, name, required);
    const [input, meaning] = control(schema, root, name, !path.length);
    const key = JSON.stringify(path);
    input.value = typed[key] ?? "";
    input.addEventListener("input", () => ((typed[key] = input.value), onInput()));
    const isEmpty = () => !input.value.trim();
    function read() {
      if (!isEmpty() || (required && schema.type === "array" && !schema.nullable)) return isEmpty() ? [] : meaning(input.value);
      if (required && !schema.nullable) throw new Error(`${name} is empty. Fill it in.`);
      return required ? null : undefined;
    }
    return { element: h("label.field", {}, visible(name) + (required && !schema.nullable ? "" : " (optional)"), input, hint(schema)), isEmpty, read };
  }

  return part(root, [], label, true);
}
