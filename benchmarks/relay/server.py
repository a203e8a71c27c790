"""An OpenAI-compatible loopback server that passes each request to a queue and waits for its response file."""

import hashlib
import json
import threading

from benchmarks.relay.contact_sheets import write_contact_sheets
from benchmarks.relay.queues import FINISHED_NAME, QUEUE_NAMES, submit_request
from tests.support.model_server import ModelServer
from tests.support.model_server.calls import CHARACTERS_PER_TOKEN, ModelOutput
from tests.support.model_server.wire import DroppedError

_WRITER_TITLES = {"Clues", "Drafts"}
_FULL_SOLVER_TITLES = {"FullSolutions", "Verdicts"}


def get_queue_name(call):
    """Return the queue of `call`. Each solver view has its own, so that no responder sees withheld evidence."""
    if call.title in _WRITER_TITLES:
        return "writer"
    if call.title in _FULL_SOLVER_TITLES:
        return "solver-full"
    if call.title != "Solutions":
        return "perception"
    if "<evidence>" not in call.text:
        return "solver-blind"
    return "solver-audio" if "You have the sound of a video and not" in call.text else "solver-visual"


def compute_request_id(call):
    digest = hashlib.sha256(json.dumps(call.body["messages"]).encode()).hexdigest()
    return f"{call.title or 'Text'}-{digest[:8]}"


class ConcurrentServer(ModelServer):
    """Calls `responder` without the server's lock, since it can block for minutes. It returns JSON text."""

    def __init__(self, responder):
        super().__init__(responder)
        self.openai_key = None

    def generate_output(self, call):
        text = self.responder(call)
        call.output_tokens = len(text) // CHARACTERS_PER_TOKEN
        self.calls.append(call)
        return ModelOutput(text)


class RelayServer(ConcurrentServer):
    """Creates the queues under `directory`, and marks them as finished when it closes."""

    def __init__(self, directory):
        super().__init__(self._relay_call)
        self.directory = directory
        self.exchanges = []
        """The (call, response text) pairs, in order of completion."""
        self._request_locks = {}
        for name in QUEUE_NAMES:
            (directory / name).mkdir(parents=True, exist_ok=True)
        (directory / FINISHED_NAME).unlink(missing_ok=True)

    def __exit__(self, *exception):
        (self.directory / FINISHED_NAME).touch()
        super().__exit__(*exception)

    def _relay_call(self, call):
        queue = self.directory / get_queue_name(call)
        request_id = compute_request_id(call)
        with self._request_locks.setdefault(request_id, threading.Lock()):
            sheet_paths = write_contact_sheets(call.frames, call.frame_times, queue / request_id)
            response = submit_request(queue, request_id, _format_request(call, sheet_paths), self._closing.is_set)
        if response is None:
            raise DroppedError
        self.exchanges.append((call, response))
        return response


def _format_request(call, sheet_paths):
    sections = [call.system]
    if sheet_paths:
        sections.append("FRAMES, each below its time. View all of:\n" + "\n".join(map(str, sheet_paths)))
    if call.has_audio:
        sections.append(
            "The audio cannot be relayed, so skip every check below that needs hearing. Take the listed speech and "
            "sounds as heard: do not add, remove, reword or retime any, and do not lower a score for them."
        )
    sections += [call.text, f"JSON Schema of the response:\n{json.dumps(call.schema, separators=(',', ':'))}"]
    sections += [f"YOUR EARLIER RESPONSE:\n{response}\nIT WAS REJECTED:\n{error}" for response, error in call.repairs]
    return "\n\n".join(sections)
