// The forms for corrections. Each passes the updated video to its `MediaPanel` once it is saved.

import { serverInfo } from "./api.js";
import { createElement, createParagraph } from "./dom.js";
import { createChoice, createField, createInput, createTextArea, showForm } from "./form.js";
import { formatLabel, formatOnScreen, formatTextName } from "./format.js";
import { ensureReviewer } from "./reviewer.js";

export const ITEM_NOUNS = { sound: "sound", utterance: "speech", shot: "shot", entity: "entity" };
const ON_SCREEN_CHOICES = [true, false, null].map((value) => [value, formatOnScreen(value)]);
const NEW_ITEM_VALUES = {
  sound: { label: "", heard_as: "", on_screen: null },
  utterance: { text: "", speaker: null, on_screen: null },
  shot: { text: "" },
  entity: { name: "", kind: "person", description: null },
};

async function showEditor(panel, options) {
  const draftKey = `${panel.video.id} ${options.draftKey}`;
  const video = (await ensureReviewer()) && (await showForm({ ...options, draftKey }));
  if (video) panel.update(video);
}

export function editText(panel, { id }) {
  const createBase = ({ texts }) => ({ version: texts[id].version, values: { text: texts[id].text ?? "" } });
  const { video, log, player } = panel;
  const text = video.texts[id];
  return showEditor(panel, {
    title: formatTextName(text),
    draftKey: id,
    base: createBase(video),
    loadBase: async () => createBase(await panel.reload()),
    replay: () => player.playSpans([text.segment ?? { start: 0, end: video.duration }]),
    renderFields: (values) => [
      createField("Text", createTextArea(values, "text", { className: "tall" })),
      text.segment &&
        text.kind === "visual" &&
        text.status !== "withheld" &&
        createParagraph("This text replaces the segment's shots. To keep them, correct a shot instead.", "muted"),
    ],
    submit: (values, { version }) =>
      log.save(video.id, { kind: "text", text_id: id, version, ...values }, `${formatTextName(text)} saved`),
  });
}

/** Confirms a withheld text as it is. */
export async function confirmText(panel, text) {
  const submission = { kind: "text", text_id: text.id, version: text.version, text: text.text };
  if (await ensureReviewer()) panel.update(await panel.save(submission, `${formatTextName(text)} confirmed`));
}

/** Opens the form for the item with `id`, or for a new item of `kind` at the playhead if `id` is undefined. */
export function editItem(panel, kind, id) {
  const { video, log, player } = panel;
  const noun = ITEM_NOUNS[kind];
  const createBase = ({ target, version }) => ({ target, version, values: version });
  const base = id ? createBase(video.editable_items[id]) : createNewItemBase(kind, player);
  const isSameItem = ({ target }) => JSON.stringify(target) === JSON.stringify(base.target);
  const isConfirmable = video.annotation.speech.some((item) => item.id === id && (item.confidence ?? 1) < 1);
  const saveValues = (values, { target, version }, outcome) => {
    // A new item is identified by its first values and a key that no other item has.
    const identity =
      kind === "entity"
        ? { name: values?.name }
        : { start: values?.start, end: values?.end, name: values?.heard_as ?? values?.text };
    const isIncomplete = !id && kind !== "entity" && !(values.start >= 0 && values.end >= 0);
    const submission = { kind, version, values, target: id || isIncomplete ? target : { ...target, ...identity } };
    return log.save(video.id, submission, `${formatLabel(noun)} ${outcome}`);
  };
  return showEditor(panel, {
    title: `${id ? "Correct" : "Add"} ${noun}`,
    draftKey: id ? JSON.stringify(base.target) : kind,
    base,
    loadBase: async () => createBase(Object.values((await panel.reload()).editable_items).find(isSameItem)),
    replay: (values) => player.playSpans([kind === "entity" ? { start: 0, end: video.duration } : values]),
    renderFields: (values) => [
      ...ITEM_FIELDS[kind](values, video.annotation),
      isConfirmable && createParagraph("If the transcript is right, save without changes to confirm it.", "muted"),
    ],
    submit: (values, base) => saveValues(values, base, "saved"),
    remove: id && { label: "Remove", action: (_, base) => saveValues(null, base, "removed") },
  });
}

function createNewItemBase(kind, { time, duration }) {
  const key = crypto.randomUUID();
  if (kind === "entity") return { target: { id: key }, version: {}, values: NEW_ITEM_VALUES.entity };
  const start = Number(Math.min(time, Math.max(duration - 1, 0)).toFixed(1));
  const span = { start, end: Math.min(Number((start + 1).toFixed(1)), duration) };
  return { target: { ...span, name: "", key }, version: {}, values: { ...span, ...NEW_ITEM_VALUES[kind] } };
}

const renderSpanFields = (values) =>
  createElement(
    "div.row",
    createField("Start (s)", createInput(values, "start", { type: "number", min: 0, step: 0.1 })),
    createField("End (s)", createInput(values, "end", { type: "number", min: 0, step: 0.1 })),
  );

const ITEM_FIELDS = {
  sound(values) {
    let areNamesLinked = values.label === values.heard_as;
    const heardAs = createInput(values, "heard_as", { list: "sounds", onChange: () => (areNamesLinked = false) });
    const copyLabel = () => areNamesLinked && (heardAs.value = values.heard_as = values.label);
    return [
      createField("Name", createInput(values, "label", { list: "sounds", onChange: copyLabel })),
      createField("Name from audio alone", heardAs),
      renderSpanFields(values),
      createChoice("The source is", values, "on_screen", ON_SCREEN_CHOICES),
      createElement(
        "datalist",
        { id: "sounds" },
        serverInfo.sounds.map((value) => createElement("option", { value })),
      ),
    ];
  },
  utterance: (values, { entities }) => [
    createField("Transcript", createTextArea(values, "text")),
    renderSpanFields(values),
    createChoice("Speaker", values, "speaker", [[null, "not known"], ...entities.map(({ id, name }) => [id, name])]),
    createChoice("The speaker is", values, "on_screen", ON_SCREEN_CHOICES),
  ],
  shot: (values) => [createField("What is seen", createTextArea(values, "text")), renderSpanFields(values)],
  entity: (values) => [
    createField("Name", createInput(values, "name")),
    createChoice(
      "Kind",
      values,
      "kind",
      ["person", "animal", "object", "voice"].map((kind) => [kind, kind]),
    ),
    createField("Description", createTextArea(values, "description")),
  ],
};

export function excludeVideo(panel) {
  return showEditor(panel, {
    title: "Exclude this video",
    draftKey: "exclusion",
    base: { values: { reason: "" } },
    renderFields: (values) => [
      createField("Reason", createInput(values, "reason", { maxLength: 300 })),
      createParagraph(
        "The video leaves the dataset at the next pack. Nothing is deleted, and the reason is not published.",
        "muted",
      ),
    ],
    submitLabel: "Exclude",
    submit: (values) => panel.log.save(panel.video.id, { kind: "exclusion", ...values }, "Video excluded"),
  });
}
