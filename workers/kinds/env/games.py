"""TextWorld's games, and ALFWorld's, which run on it."""

import re
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mulligan.workers.kinds.env.interface import Environment, Observation

_ONE_AT_A_TIME = threading.Lock()  # TextWorld is not thread-safe
_LONGEST_COMMAND = 150
_BANNER = re.compile(r"^[ \\/_|$>]*\n|-= Welcome to TextWorld.*=-", re.M)
_STATUS_LINE = re.compile(r"\n\s*>\s*(?:-=.*=-\s*-?\d+/\d+)?\s*\Z")  # it counts moves
_NEXT_COMMAND = re.compile(r"[.;,]|\bthen\b")
_PLACEHOLDER = re.compile(r"[\[{][^\]}]*[\]}]\]?|\}\]")
# These speak to the interpreter: they write files, undo moves or cheat.
_OUT_OF_WORLD = re.compile(
    r"^(?:save|restore|restart|undo|quit|q|(?:tran|un|no)?script|recording|replay|tw|print|purloin"
    r"|abstract|gonear|goto|showobj|showme|tree|restrict|display|enable)\b"
)


class TextWorld(Environment):
    """With `hints`, each observation lists the commands that would work."""

    def __init__(self, files: Mapping[str, bytes], hints: bool = False) -> None:
        import textworld

        self._hints = hints
        wanted = ("won", "lost", "score", "max_score", "command_templates", "admissible_commands")
        infos = textworld.EnvInfos(**dict.fromkeys(wanted, True))
        self._folder = tempfile.TemporaryDirectory(prefix="mulligan-game-")
        paths = [Path(self._folder.name, f"game{Path(name).suffix}") for name in files]
        for path, content in zip(paths, files.values(), strict=True):
            path.write_bytes(content)
        with _ONE_AT_A_TIME:
            self._game = textworld.start(str(paths[0]), infos, wrappers=self._wrappers())

    def reset(self, seed: int) -> str:
        with _ONE_AT_A_TIME:
            self._game.seed(seed or 1)
            self._state = state = self._game.reset()
        forms = (_PLACEHOLDER.sub("...", each) for each in state["command_templates"])
        self.commands = list(dict.fromkeys(forms))
        return self._observe(_BANNER.sub("", state.feedback)).text

    def step(self, action: str) -> Observation:
        command = " ".join(re.findall(r"[a-z0-9'/-]+", _NEXT_COMMAND.split(action.lower())[0]))
        if not command or len(command) > _LONGEST_COMMAND or _OUT_OF_WORLD.match(command):
            return self._observe("That is not a command of this game.")
        with _ONE_AT_A_TIME:
            self._state = self._game.step(self._spelt(command))[0]
        return self._observe(self._state.feedback)

    def close(self) -> None:
        with _ONE_AT_A_TIME:
            self._game.close()
        self._folder.cleanup()

    def _wrappers(self) -> list[Any]:
        return []

    def _spelt(self, command: str) -> str:
        return command

    def _observe(self, text: str) -> Observation:
        state = self._state
        text = re.sub(r"\n\s*\n", "\n", _STATUS_LINE.sub("", text)).strip()
        if self._hints:
            text += f"\nYou can: {'; '.join(state['admissible_commands'])}"
        won, most = bool(state["won"]), state.get("max_score")
        score = 1.0 if won else (state.get("score") or 0) / most if most else 0.0
        return Observation(text, score, won, over=won or bool(state["lost"]))


class AlfWorld(TextWorld):
    def close(self) -> None:
        from fast_downward.interface import close_lib

        super().close()
        with _ONE_AT_A_TIME:  # each game loads a copy of the planner, of 34 MB
            close_lib(self._game.unwrapped.downward_lib)

    def _wrappers(self) -> list[Any]:
        from alfworld.agents.environment.alfred_tw_env import AlfredDemangler

        return [AlfredDemangler]

    def _spelt(self, command: str) -> str:
        """Its older grammar wants the words "in/on" themselves."""
        literal = re.sub(r"^(put .+?) (?:in|on) ", r"\1 in/on ", command)
        return literal if literal in self._state["admissible_commands"] else command
