// The player, timeline and details of the selected item, shared by the video page and the review queue.

import { getVideo, serverInfo } from "./api.js";
import { createBadge, createButton, createElement, preserveFocus, setChildren } from "./dom.js";
import { ITEM_NOUNS, editItem, editText } from "./editors.js";
import { formatOnScreen, formatSpan } from "./format.js";
import { Player } from "./player.js";
import { Timeline, getTimedItems } from "./timeline.js";

const overlaps = (first, second) => first.start < second.end && second.start < first.end;

export class MediaPanel {
  #selectedId;
  #onUpdate;

  /**
   * `log` is a `DecisionLog`. `onUpdate(video)` is called whenever `update` has rendered a new version.
   * The optional `showCalls(subject, span)` shows the model calls behind an annotation.
   */
  constructor(video, log, { onUpdate, showCalls }) {
    [this.log, this.#onUpdate, this.showCalls] = [log, onUpdate, showCalls];
    this.player = new Player(video);
    this.timeline = new Timeline(this.player, (item) => this.selectItem(item));
    this.details = createElement("div.row.details");
    this.elements = [this.player.element, createElement("section.panel.lanes", this.timeline.element, this.details)];
    this.keys = { ...this.player.keys, ...this.timeline.keys, c: () => this.#correctSelectedItem() };
    this.render(video);
  }

  render(video) {
    this.video = video;
    this.items = getTimedItems(video.annotation);
    preserveFocus(this.timeline.element, () => this.timeline.render(this.items));
    preserveFocus(this.details, () => this.#renderDetails(this.items.get(this.#selectedId)));
  }

  update(video) {
    if (this.player.isDestroyed) return video;
    this.render(video);
    this.#onUpdate(video);
    return video;
  }

  async reload() {
    return this.update(await getVideo(this.video.id));
  }

  /** Saves `submission`, and resolves to the updated video. A conflict is rethrown after showing the other change. */
  async save(submission, message) {
    try {
      return await this.log.save(this.video.id, submission, message);
    } catch (error) {
      if (error.isConflict) await this.reload().catch(() => {});
      throw error;
    }
  }

  /** Selects `item`, and plays its span, which may be narrower than that of the timeline item with its id. */
  selectItem(item) {
    this.player.playSpans([item]);
    this.timeline.highlightItems([item.id]);
    this.#renderDetails(this.items.get(item.id));
  }

  /** Returns the items that `question` cites. A cited segment is narrowed to the moments that the reasoning names. */
  getEvidence(question) {
    const citedItems = question.evidence.map((id) => this.items.get(id)).filter(Boolean);
    const grounding = question.reasoning?.temporal_grounding ?? [];
    const isOwnSpan = (moment) =>
      citedItems.some((item) => item.lane !== "segments" && item.start === moment.start && item.end === moment.end);
    const narrowSegment = (segment) => {
      const moments = grounding.filter((moment) => overlaps(moment, segment));
      const visualMoments = moments.filter((moment) => !isOwnSpan(moment));
      const spans = (visualMoments.length ? visualMoments : moments).map((moment) => {
        const span = { start: Math.max(moment.start, segment.start), end: Math.min(moment.end, segment.end) };
        const shots = [...this.items.values()].filter((item) => item.lane === "shots" && overlaps(item, span));
        const shotNames = shots.map(({ name }) => name).join(" ");
        return { ...segment, ...span, name: shotNames || (!isOwnSpan(moment) && moment.note) || segment.name };
      });
      return spans.length ? spans : [segment];
    };
    return citedItems.flatMap((item) => (item.lane === "segments" ? narrowSegment(item) : item));
  }

  /** Highlights the evidence of `question`, and plays its time spans, sorted and merged. */
  playEvidence(question) {
    this.timeline.highlightItems(question.evidence);
    const spans = [];
    const evidence = [...this.getEvidence(question), ...(question.reasoning?.temporal_grounding ?? [])];
    for (const { start, end } of evidence.toSorted((a, b) => a.start - b.start)) {
      const last = spans.at(-1);
      if (last && start <= last.end) last.end = Math.max(last.end, end);
      else spans.push({ start, end });
    }
    this.player.playSpans(spans.length ? spans : [{ start: 0, end: this.video.duration }]);
  }

  #correctSelectedItem() {
    const item = this.items.get(this.#selectedId);
    if (!item || !serverInfo.writable) return;
    const { editable_items: editableItems, annotation, texts } = this.video;
    if (item.id in editableItems) return editItem(this, editableItems[item.id].kind, item.id);
    // A segment, or the shot that stands for its corrected caption.
    return editText(this, texts[`${annotation.segments.find((segment) => overlaps(segment, item)).id}:visual`]);
  }

  #renderDetails(item) {
    this.#selectedId = item?.id;
    const { annotation } = this.video;
    const sourceEntity = annotation?.entities.find(({ id }) => id === (item?.speaker ?? item?.source));
    const heardBy = item?.heard_by?.length > 0 && `heard by ${item.heard_by.join(", ").replace(/^reviewer:/, "")}`;
    const heardAs = item?.heard_as !== item?.label && `as “${item.heard_as}”`;
    const confidence = item?.confidence != null && `confidence ${item.confidence.toFixed(2)}`;
    const attributes = [sourceEntity?.name, item?.voice, heardBy, heardAs, confidence].filter(Boolean).join(" · ");
    const addableKinds = [
      ...(annotation?.has_audio ? ["sound", "utterance"] : []),
      ...(annotation?.shots ? ["shot"] : []),
    ];
    const createAddButton = (kind) =>
      createButton(`+ ${ITEM_NOUNS[kind]}`, () => editItem(this, kind), {
        kind: "borderless",
        ariaLabel: `Add ${ITEM_NOUNS[kind]}`,
      });
    setChildren(
      this.details,
      item
        ? [
            createElement("span.timestamp", formatSpan(item)),
            createElement(
              `span.item-text.of-${item.lane}`,
              { dir: "auto" },
              item.name,
              attributes && createElement("span.muted", ` · ${attributes}`),
            ),
            typeof item.on_screen === "boolean" &&
              createBadge(formatOnScreen(item.on_screen), `of-grounding.${item.on_screen ? "" : "warning"}`),
          ]
        : createElement("span.muted", "Click a block to play it. Drag along the ruler to seek."),
      createElement("span.spacer"),
      serverInfo.writable && [
        item && createButton("Correct", () => this.#correctSelectedItem(), { key: "C" }),
        item &&
          this.showCalls &&
          createButton("Calls", () => this.showCalls(item.lane === "segments" ? "captions" : item.lane, item), {
            kind: "borderless",
            ariaLabel: "Calls behind this item",
          }),
        addableKinds.map(createAddButton),
      ],
    );
  }
}
