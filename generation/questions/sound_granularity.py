"""Replaces fine-grained sound classes that only one model reported with a broader class.

A tagger's confidence shows that a sound of that family occurs, but it often confuses the members of one family, such as
a hi-hat and other percussion.
"""

from avdc_schema import SoundEvent, Timeline
from generation.questions.confirmation import get_checkpoints
from generation.vocabulary.sounds import SOUNDS


def generalize_sounds(timeline: Timeline) -> Timeline:
    """Return `timeline` with each sound named at the level that its evidence supports. Ids and times are unchanged."""
    return timeline.replace(sounds=list(map(_generalize_sound, timeline.sounds)))


def _generalize_sound(sound: SoundEvent) -> SoundEvent:
    # A chat listener's confidence is None, and a reviewer's is 1.
    is_single_score = sound.confidence not in (None, 1) and len(get_checkpoints(sound)) == 1
    sound_class = SOUNDS.get(sound.heard_as)
    # A class with `shapes` is common enough that subtitles name it.
    if not is_single_score or sound.on_screen or sound_class is None or sound_class.shapes or not sound_class.broader:
        return sound
    ancestor = SOUNDS[sound_class.broader]
    # Stop at a root, or at the child of a root.
    while ancestor.broader and (parent := SOUNDS[ancestor.broader]).broader:
        ancestor = parent
    return sound.replace(label=ancestor.label, heard_as=ancestor.label, audioset_id=ancestor.audioset_id)
