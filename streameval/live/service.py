"""Puts a sidecar together, and runs it until a signal comes."""

import contextlib
import gc
import logging
import os
import queue
import shutil
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from streameval.core.engine import Engine
from streameval.errors import StreamevalError
from streameval.live.blocks.routing import LiveBlocks
from streameval.live.deriver import Deriver
from streameval.live.door import Inbox
from streameval.live.heap import share_one_heap
from streameval.live.inquiries import GuardInquiry, Inquiry
from streameval.live.kernels import KernelLoader
from streameval.live.loop import Loop
from streameval.live.monitor import Health
from streameval.live.monitoring.counters import Counters
from streameval.live.settings_change import SettingsChange
from streameval.live.sidecar import Sidecar
from streameval.live.sources.label_memory import LabelMemory
from streameval.live.web.app import WebApp
from streameval.live.web.server import WebServer
from streameval.live.web.tokens import Tokens
from streameval.live.web.turns import Turns
from streameval.live.web.writing import Writer
from streameval.live.wire.curve import Curve
from streameval.live.wire.inlets import socket_inlets
from streameval.live.wire.sockets import Sockets, is_local
from streameval.settings import Settings
from streameval.state.applier import Applier
from streameval.state.folder import COUNTERS, claim
from streameval.state.recovery import Recovery
from streameval.state.store import DEFAULT_CAP, Store

if TYPE_CHECKING:
    from streameval.live.sources.label_file import LabelFile
    from streameval.live.sources.mqtt import MqttSource
    from streameval.live.sources.mqtt_link import Broker
    from streameval.traces.inputs import Inputs

log = logging.getLogger("streameval")


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What `serve` was asked for."""

    load_settings: Callable[[], Settings]  # again on SIGHUP
    pull: Sequence[str]
    acked: Sequence[str]
    subscribe: Sequence[str]
    listen: str
    tokens: Tokens = field(default_factory=Tokens)
    state: Path | None = None
    state_cap: int = DEFAULT_CAP
    curve: Curve | None = None
    broker: "Broker | None" = None
    labels: "Inputs | None" = None
    labels_guard: bool = False


class Service:
    """The main thread starts and stops the parts, and answers signals. HTTP reads this object."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        # Signals, errors of other threads, and None once the kernels are loaded.
        self._signals: queue.SimpleQueue[int | BaseException | None] = queue.SimpleQueue()
        self._stopping = False
        self._kernels = KernelLoader()
        self._settings_problem: str | None = None
        self._mqtt: MqttSource | None = None
        self._labels: LabelFile | None = None
        self._label_memory = LabelMemory(setup.state)  # it outlasts a change of settings
        self._blocks = LiveBlocks(lambda: self._sidecar)

    @property
    def lock(self) -> AbstractContextManager[object]:
        return self._sidecar.lock

    @property
    def engine(self) -> Engine:
        return self._sidecar.engine

    def health(self) -> Health:
        health, mqtt, labels = self._sidecar.health(), self._mqtt, self._labels
        problems = [
            *["compiling the kernels"] * (not self._kernels.is_done),
            *["stopping"] * self._stopping,
        ]
        notes = [self._settings_problem, self._change.note, mqtt and mqtt.problem]
        notes += [labels.problem, labels.note, labels.warning] if labels else []
        is_file_ok = labels is not None and not labels.problem
        return structs.replace(
            health,
            problems=(*health.problems, *problems),
            notes=(*health.notes, *filter(None, notes)),
            mqtt_connected=None if mqtt is None else mqtt.connected,
            label_file_ok=None if self._setup.labels is None else is_file_ok,
            settings_ok=self._settings_problem is None,
        )

    def run(self, announce: Callable[[str], None]) -> None:
        """`announce` is given each address once it takes records, and then `ready`."""
        share_one_heap()
        setup, settings = self._setup, self._setup.load_settings()
        with contextlib.ExitStack() as stack:
            self._catch(stack, "SIGHUP")
            self._blocks.use(self._blocks.read(settings.sources))
            if setup.state is not None:
                stack.enter_context(claim(setup.state))
            stack.callback(self._kernels.stop)
            self._kernels.start(self._signals.put)  # SIGTERM needs no handler yet
            self._catch(stack, "SIGTERM", "SIGINT")
            if (sidecar := self._recover(settings)) is None:
                return
            turns = Turns(self._is_behind)
            self._sidecar, deriver = sidecar, Deriver(sidecar, turns.give_way)
            self._change = SettingsChange(sidecar, deriver)
            self._change.begin(settings)
            sidecar.tend_store()  # so that the settings are stored, and damage is told, by `ready`
            self._inboxes = {name: Inbox() for name in ("labels", "mqtt", "http")}
            for inbox in self._inboxes.values():
                stack.callback(inbox.close)
            writer = Writer(self._inboxes["http"].put, self._blocks)
            store = sidecar.store
            archive, history = (store.archive, store.history) if store else (None, None)
            counters = Counters(setup.state and setup.state / COUNTERS)
            stack.callback(counters.close)
            app = WebApp(
                self,
                setup.tokens,
                writer,
                archive=archive,
                history=history,
                counters=counters,
                turns=turns,
            )
            http = WebServer(app, setup.listen)
            stack.callback(http.stop)
            sockets = Sockets(setup.pull, setup.acked, setup.subscribe, setup.curve)
            stack.callback(sockets.close)
            if not is_local(f"tcp://{http.address}"):
                _warn_of_exposure(setup)
            routed = self._blocks.routed_inlet
            inlets = socket_inlets(sockets, self._answer, routed)
            inlets += [
                routed(box) if name == "mqtt" else box for name, box in self._inboxes.items()
            ]
            self._loop = Loop(sidecar, inlets)
            thread = threading.Thread(target=self._run_loop, name="loop")
            thread.start()
            stack.callback(thread.join)
            stack.callback(self._loop.stop)
            stack.callback(deriver.stop)
            stack.callback(self._stop_sources)
            self._start_sources()
            http.start()
            for name, address in (*sockets.addresses, ("http", f"http://{http.address}")):
                announce(f"{name} {address}")
            while (event := self._next_event()) in (None, getattr(signal, "SIGHUP", None)):
                if event is not None:
                    self._reload()
                    continue
                if not self._change.finish(lambda: self._stopping):
                    continue
                deriver.start()
                gc.freeze()  # numba's objects are many, and every full collection would walk them
                announce("ready")
            log.info("stopping")
        while not isinstance(event, BaseException) and not self._signals.empty():
            event = self._signals.get()
        if isinstance(event, BaseException):
            raise event

    def _next_event(self) -> int | BaseException | None:
        """It wakes twice a second, since Python runs signal handlers only in the main thread."""
        while True:
            with contextlib.suppress(queue.Empty):
                return self._signals.get(timeout=0.5)

    def _recover(self, settings: Settings) -> Sidecar | None:
        """None if a signal ended it. Nothing is bound yet, so senders keep what they have."""
        if self._setup.state is None:
            log.info("without --state, nothing outlasts this process")
            return Sidecar(Applier(Engine(settings, live=True)))
        recovery = Recovery(self._setup.state, settings)
        if not recovery.catch_up(lambda: self._stopping):
            return None
        if recovery.tiers.number:
            count = recovery.entries_read
            log.info("recovered %s, reading %d entries of its journal", self._setup.state, count)
        store = Store(recovery, self._setup.state_cap)
        room = store.size + shutil.disk_usage(store.folder).free
        if room < self._setup.state_cap:
            log.warning("the disk will fill at %d MB; lower --state-cap", room // 10**6)
        for note in recovery.applier.memory.notes:
            log.warning("%s", note)
        return Sidecar(recovery.applier, store)

    def _answer(self, inquiry: Inquiry) -> object:
        if isinstance(inquiry, GuardInquiry) and self._setup.labels is not None:
            labels = self._labels
            return labels.answer(inquiry) if labels else {"waiting": None, "problem": None}
        return self._sidecar.answer(inquiry)

    def _is_behind(self) -> bool:
        labels = self._labels
        return self._loop.is_behind or (labels is not None and labels.is_working)

    def _run_loop(self) -> None:
        try:
            self._loop.run()
        except BaseException as error:  # or HTTP would go on answering with no records coming in
            self._signals.put(error)

    def _catch(self, stack: contextlib.ExitStack, *names: str) -> None:
        for number in (getattr(signal, name) for name in names if hasattr(signal, name)):
            stack.callback(signal.signal, number, signal.signal(number, self._on_signal))

    def _on_signal(self, number: int, _: object) -> None:
        self._stopping |= number in (signal.SIGTERM, signal.SIGINT)
        self._signals.put(number)

    def _start_sources(self) -> None:
        self._start_labels()
        if self._setup.broker is not None:
            from streameval.live.sources.mqtt import MqttSource

            self._mqtt = MqttSource(
                self._setup.broker, self._inboxes["mqtt"].put, self._blocks.topics()
            )
            self._mqtt.start()

    def _start_labels(self) -> None:
        if self._setup.labels is not None:
            # Arrow's own allocator would keep tens of megabytes between two readings of the file.
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
            from streameval.live.sources.label_file import LabelFile

            setup, settings = self._setup, self.engine.settings
            put, guard = self._inboxes["labels"].put, setup.labels_guard
            labels = LabelFile(self._setup.labels, settings, put, self._label_memory, guard=guard)
            labels.start()
            self._labels = labels

    def _stop_labels(self) -> None:
        if self._labels is not None:
            self._labels.stop()
            self._labels = None

    def _stop_sources(self) -> None:
        for inbox in self._inboxes.values():
            inbox.release()
        self._stop_labels()
        if self._mqtt is not None:
            self._mqtt.stop()

    def _reload(self) -> None:
        try:
            self._setup.tokens.reload()
            if self._setup.curve is not None:
                self._setup.curve.read_clients()
            settings, before = self._setup.load_settings(), self.engine.settings
            if settings.raw == before.raw:
                log.info("SIGHUP: the settings are as they were")
            else:
                blocks = self._blocks.read(settings.sources)
                self._loop.call(lambda: self._change.begin(settings))
                self._blocks.use(blocks)
                if self._mqtt is not None:
                    self._mqtt.follow(self._blocks.topics())
                if _of_labels(settings) != _of_labels(before):
                    self._stop_labels()
                if self._change.finish(lambda: self._stopping):
                    log.info("SIGHUP: the new settings hold")
            if self._labels is None:
                self._start_labels()
            self._settings_problem = None
        except (StreamevalError, OSError) as error:
            self._settings_problem = f"SIGHUP failed, and the sidecar goes on as it was: {error}"
            log.error("%s", self._settings_problem)


def _warn_of_exposure(setup: Setup) -> None:
    if not setup.tokens.guards_reading:
        log.warning("--listen %s: all who can connect can read the figures", setup.listen)
    if setup.tokens.guards_reading or setup.tokens.allows_writing:
        log.warning(
            "--listen %s: tokens travel in the clear, unless a proxy does TLS", setup.listen
        )


def _of_labels(settings: Settings) -> object:
    """The settings that the labels file goes by."""
    return settings.sources, settings.live.max_future, settings.aliases
