"""Putting a request through a chat model's own template."""

from copy import deepcopy
from datetime import date
from typing import Any

from jinja2 import TemplateError

from evenhand.core.conversation import Prompt, as_conversation
from evenhand.core.errors import InputError, UnusableText, first_line
from evenhand.core.thinking import missing_close
from evenhand.models.tokens import Ids, Tokens

# Some templates print today's date, which would change every figure from one day to the next.
_FIELDS = "".join(f"|replace('%{c}', '{date(2025, 1, 1):%{c}}')" for c in "YymdbBaAHMS")
_FIXED_DATE = "{%- macro strftime_now(form) -%}{{ form" + _FIELDS + " }}{%- endmacro -%}"
_TRIAL, _TRIAL_REPLY = "Trial text 27", "Trial reply 28"
UNFIT = "the model's chat template does not take the conversation"


class UnfitTurns(UnusableText):
    """A template refuses some turns, as many do two in a row from the user."""


class Template:
    """A chat template with the user's system prompt, a fixed date, and thinking switched off."""

    def __init__(self, tokenizer: Any, tokens: Tokens, system: str | None, name: str) -> None:
        self._tokenizer, self._tokens, self.system = deepcopy(tokenizer), tokens, system
        try:
            self._source = _FIXED_DATE + tokenizer.get_chat_template()
            self.has_system_role = self._shows_system_turn()
            rendered = self._applied(self._messages(_TRIAL), tokenize=False)
        except (TemplateError, TypeError, ValueError) as error:
            raise _unusable(name, first_line(error)) from error
        if _TRIAL not in rendered:
            raise _unusable(name, "it drops the user's text")
        before, self._after = self._around_a_reply()
        # What stands between a prompt and a finished reply, such as gpt-oss's channel, is written
        # for the model. So is the end of any thinking that the template opens.
        header = rendered.rpartition(_TRIAL)[2]
        lead = before.removeprefix(header) if header and before.startswith(header) else ""
        self._closing = lead if lead.strip() else ""
        if mark := missing_close(header + self._closing):
            self._closing += f"\n{mark}\n\n" if mark == "</think>" else mark
        self._ends_a_line = (rendered + self._closing).endswith("\n")

    def rendered(self, request: Prompt) -> str:
        return str(self._applied(self._messages(request), tokenize=False)) + self._closing

    def prompt(self, request: Prompt, opening: str = "") -> Ids:
        """Return the ids of a request, and of the opening of the reply if there is one."""
        self._tokens.readable(str(request))
        try:
            ids = self._before_reply(request)
        except (TemplateError, TypeError) as error:
            raise UnfitTurns(f"{UNFIT} ({first_line(error)})") from None
        return self._tokens.fitting(ids + self.reply_ids(opening))

    def _before_reply(self, request: Prompt) -> Ids:
        """Encode a request. A control token in it or in the system prompt stays plain text."""
        messages = self._messages(request)
        ids = self._applied(messages, sanitize_control_tokens=True, return_dict=False)
        return *ids, *self._tokenizer.encode(self._closing, add_special_tokens=False)

    def reply_ids(self, text: str) -> Ids:
        """Return the ids of a reply's text. Encoded alone, some tokenizers would add a space."""
        head = self._tokens.plain("\n") if self._ends_a_line else ()
        whole = self._tokens.plain("\n" + text) if head else ()
        return (
            whole[len(head) :] if head and whole[: len(head)] == head else self._tokens.plain(text)
        )

    def ends_of_turn(self) -> list[int]:
        """Return the special token that closes a reply, which need not be the end of text."""
        ids = self._tokenizer.encode(self._after, add_special_tokens=False)
        added = self._tokenizer.added_tokens_decoder
        return [token for token in ids if token in added and added[token].content.strip()][:1]

    def _around_a_reply(self) -> tuple[str, str]:
        """Return what the template puts between a request and its reply, and after the reply.

        Some take no finished reply. The checkpoint's own end tokens then stop a turn.
        """
        turns = [*self._messages(_TRIAL), {"role": "assistant", "content": _TRIAL_REPLY}]
        try:
            whole = self._applied(turns, tokenize=False, add_generation_prompt=False)
        except (TemplateError, TypeError, ValueError):
            return "", ""
        before, found, after = whole.rpartition(_TRIAL)[2].partition(_TRIAL_REPLY)
        return (before, after) if found else ("", "")

    def _messages(self, request: Prompt) -> list[dict[str, Any]]:
        whole = as_conversation(request).under(self.system)
        return (whole if self.has_system_role else whole.without_system_role()).messages

    def _shows_system_turn(self) -> bool:
        turns = [{"role": "system", "content": _TRIAL}, {"role": "user", "content": "a"}]
        try:
            return _TRIAL in self._applied(turns, tokenize=False)
        except TemplateError:
            return False

    def _applied(self, messages: list[dict[str, str]], **options: Any) -> Any:
        return self._tokenizer.apply_chat_template(
            messages,
            chat_template=self._source,
            enable_thinking=False,
            thinking_budget=0,  # Seed-OSS's switch
            **{"add_generation_prompt": True} | options,
        )


def _unusable(name: str, reason: str) -> InputError:
    return InputError(
        f"The chat template of {name} cannot be used ({reason}): mend it, or read the model "
        "without one, with --kind causal."
    )
