"""A refusal that setup keys would answer, with those keys, so that several can be put to the user at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torquefit.base.errors import InputError


@dataclass(frozen=True)
class Question:
    """One `[log]` key that a log needs."""

    key: tuple[str, ...]  # such as ("torque", "columns")
    answers: Sequence[Any]  # the likeliest first
    example: bool = False  # whether nothing in the log tells the answer, so that it only shows the form

    def keys(self, answer: Any) -> Mapping[str, Any]:
        """Return an answer as it is nested under `[log]`."""
        for name in reversed(self.key):
            answer = {name: answer}
        return dict(answer)


class UndecidedError(InputError):
    """The log can be read once the `questions` are answered."""

    questions: Sequence[Question] = ()

    def asking(self, *questions: Question) -> "UndecidedError":
        """Return itself with these questions."""
        self.questions = questions
        return self
