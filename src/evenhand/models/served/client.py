"""Requests to a server that speaks OpenAI's protocol, in whichever dialect it takes."""

import json
import re
import sys
from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

import openai

from evenhand.core.conversation import Conversation, Prompt, as_conversation
from evenhand.core.errors import InputError, unknown
from evenhand.core.progress import log
from evenhand.core.replies import CUT_OFF, REJECTED
from evenhand.models.served.address import WHICH_ADDRESS, Address
from evenhand.models.served.build import told_by
from evenhand.models.served.complaints import Complaint, give_true_status, without_key, words_of
from evenhand.models.served.completions import response_in
from evenhand.models.served.messages import Request, Response

TIMEOUT_SECONDS, RETRIES = 120.0, 4
_TOKENS_IN_TIME = 512
_TOP_TOKENS, _MOST_WORDS_SHOWN = 20, 400
_HARMLESS = "Say hello."
_HARMLESS_JSON = "Say hello in JSON."  # OpenAI's JSON mode refuses a prompt without that word
# llama.cpp's defaults cut the distribution, and its prompt cache changes results.
_FOR_LLAMA_CPP = {"cache_prompt": False, "top_k": 0, "min_p": 0}
# What a server may turn down without saying which it means, from the most needed to the least.
_SUSPECTS = (
    {"system"},
    {"logprobs"},
    {"seed"},
    {"top_p"},
    {"chat_template_kwargs"},
    {"reasoning_effort"},
    {"generation_config", *_FOR_LLAMA_CPP},
)
_WITHOUT_ACCOUNT: Any = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project"], openai.Omit())
_CONTROL = re.compile(
    r"(<(?=[|\uff5c][^<>\s]{1,40}>|\w{1,40}\|>|/?(?:s|think|[be]os|\w+_of_turn|seed:\w+)>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|THINK)\]))"
)


class Client:
    """A connection to one served model. The key goes into the requests and nowhere else."""

    def __init__(self, url: str, model: str | None, system: str | None, variable: str | None):
        address = Address(url)
        self.url, self.system, self._key = address.url, system, address.key(variable)
        for_azure = {"api-key": self._key} if address.deployment else {}
        self._openai = openai.OpenAI(
            base_url=self.url,
            api_key=self._key or "none",
            timeout=TIMEOUT_SECONDS,
            max_retries=RETRIES,
            # The library would send the account from the environment to any host.
            default_headers=for_azure if self._key else _WITHOUT_ACCOUNT,
            default_query=address.query,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [give_true_status]}),
        )
        self.refused: frozenset[str] = frozenset()
        """The optional fields that this server has turned down."""
        self._taken: set[frozenset[str]] = set()
        self._most_tokens = sys.maxsize
        self._warned: set[str] = set()
        self._names: list[str] = []
        self.model = model or address.deployment or ""
        listed = self._listed()
        self._names, shown = list(listed), ", ".join(sorted(listed)[:20])
        if not self.model and len(listed) != 1:
            more = f" ({shown})" if listed else f", and check that the address is {WHICH_ADDRESS}"
            raise InputError(
                f"{self.url} lists {len(listed)} models: name one with --served-model{more}."
            )
        self.model = self.model or self._names[0]
        if listed and self.model not in listed:
            log.warning(
                "%s does not list %s, and some servers then answer with another model: check "
                "--served-model against %s.",
                *(self.url, self.model, shown),
            )
        entry = listed.get(self.model)
        self.root = getattr(entry, "root", None)
        """What the server says that it has loaded under the model's name."""
        self.told = told_by(self._openai, entry)
        self._extra = _FOR_LLAMA_CPP if getattr(entry, "owned_by", "") == "llamacpp" else {}

    def messages(
        self, prompt: Prompt, without: Set[str] = frozenset(), has_system: bool = True
    ) -> list[dict[str, Any]]:
        """Return a request's turns, with a space in whatever a server may take for control."""
        whole = as_conversation(prompt).under(self.system if has_system else None)
        if "system" in self.refused | without:
            said = tuple(turn for turn in whole.turns if turn.content or turn.role != "system")
            whole = Conversation(said).without_system_role()
        return [
            turn | {"content": _CONTROL.sub(r"\1 ", turn["content"])} for turn in whole.messages
        ]

    def send(self, request: Request, least: int | None = None) -> Response:
        """Send a request. A prompt that the server will not take gives a lost reply.

        Where the model has no room for so long a reply, it is asked for less, down to `least`.
        """
        least = least or request.new_tokens
        request = replace(
            request, new_tokens=max(least, min(request.new_tokens, self._most_tokens))
        )
        while True:
            try:
                return self._in_its_dialect(request)
            except Complaint as complaint:
                can_shrink = request.new_tokens > least
                less = replace(request, new_tokens=max(least, request.new_tokens // 2))
                # A harmless prompt shows whether the fault lies in this one, or in all requests.
                harmless = replace(request, prompt=_harmless(request.prompt))
                if can_shrink and complaint.wants_less_room:
                    request = less
                elif complaint.loss or self._takes(harmless):
                    return self._lost(complaint)
                elif can_shrink and self._takes(replace(harmless, new_tokens=least)):
                    request, self._most_tokens = less, less.new_tokens
                else:
                    raise self._failure(complaint.error) from None

    def _in_its_dialect(self, request: Request) -> Response:
        """Send a request, and find by trial any fields that the server turns down unnamed."""
        try:
            response, refused = self._without(request, self.refused)
        except Complaint as complaint:
            sent = self._optional(request, self.refused)
            if complaint.loss or complaint.wants_less_room or sent in self._taken:
                raise
            suspects = [each & sent for each in _SUSPECTS if each & sent]
            try:
                response, refused = self._without(request, self.refused.union(*suspects))
            except Complaint as second:
                raise (second if second.loss else complaint) from None
            for suspect in suspects:
                with suppress(Complaint):
                    response, refused = self._without(request, refused - suspect)
        if "temperature" in refused - self.refused:
            log.warning("%s sets its own sampling, so replies vary by run.", self.model)
        self.refused |= refused
        self._taken.add(self._optional(request, refused))
        return response

    def _without(self, request: Request, fields: frozenset[str]) -> tuple[Response, frozenset[str]]:
        """Send a request without some fields, and again without each that the server names."""
        while True:
            try:
                return self._posted(request, fields), fields
            except Complaint as complaint:
                if complaint.loss == CUT_OFF:
                    return Response("", CUT_OFF, is_cut=True), fields
                # "System" is too common a word to be taken as a field's name.
                named = complaint.named(self._optional(request, fields) - {"system"})
                if complaint.loss or complaint.wants_less_room or not named:
                    raise
                fields |= named

    def _takes(self, request: Request) -> bool:
        try:
            self._in_its_dialect(request)
        except Complaint:
            return False
        return True

    def _posted(self, request: Request, without: frozenset[str]) -> Response:
        turns: Any = self.messages(request.prompt, without, request.has_system)
        try:
            text = self._openai.chat.completions.with_raw_response.create(
                model=self.model,
                messages=turns,
                extra_body=self._fields(request, without) | as_conversation(request.prompt).fields,
                timeout=TIMEOUT_SECONDS * max(1, request.new_tokens / _TOKENS_IN_TIME),
            ).http_response.text
        except openai.OpenAIError as error:
            if isinstance(error, openai.APIStatusError) and error.status_code in Complaint.STATUSES:
                quotable = (turn.content for turn in as_conversation(request.prompt).turns)
                raise Complaint(error, quotable) from None
            raise self._failure(error) from None
        try:
            return response_in(json.loads(text))
        except (ValueError, AttributeError, LookupError, TypeError):
            raise self._failure(ValueError(f"it sent no completion: {text}")) from None

    def _fields(self, request: Request, without: frozenset[str]) -> dict[str, Any]:
        length = "max_completion_tokens" if "max_tokens" in without else "max_tokens"
        # In `transformers serve`, a temperature does not turn sampling on.
        own = {"do_sample": bool(request.temperature), "top_k": 0, "repetition_penalty": 1.0}
        fields = {
            length: request.new_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": request.seed,
            "generation_config": json.dumps(own),
            "chat_template_kwargs": {"enable_thinking": False},
            "reasoning_effort": "none",  # which Ollama and the vendors take instead
            **self._extra,
        }
        if request.is_choice and not without & {"logprobs", "top_logprobs"}:
            fields |= {"logprobs": True, "top_logprobs": _TOP_TOKENS}
        # The user's own fields take the place of ours, and are never left out.
        given = set(as_conversation(request.prompt).fields)
        given |= {length} if given & {"max_tokens", "max_completion_tokens"} else set()
        return {name: value for name, value in fields.items() if name not in without | given}

    def _optional(self, request: Request, without: frozenset[str]) -> frozenset[str]:
        """Return the fields that a request sends and could do without."""
        turns = self.messages(request.prompt, without, request.has_system)
        has_role = any(turn["role"] == "system" for turn in turns)
        sent = frozenset([*self._fields(request, without), *["system"] * has_role])
        return sent - {"max_completion_tokens"}

    def _listed(self) -> dict[str, Any]:
        """Return the server's models by name. Some show no list, and serve all the same."""
        try:
            return {each.id: each for each in self._openai.models.list().data}
        except (openai.OpenAIError, AttributeError, TypeError, ValueError) as error:
            is_shut = isinstance(error, openai.AuthenticationError) and not self.model
            if is_shut or isinstance(error, openai.APIConnectionError):
                raise self._failure(error) from None
            return {}

    def _lost(self, complaint: Complaint) -> Response:
        why = complaint.loss or REJECTED
        if why not in self._warned:
            self._warned.add(why)
            log.warning("An item is lost, as %s (%s).", why, self._said(complaint.error))
        return Response("", why)

    def _said(self, error: Exception) -> str:
        status = f"{error.status_code}: " if isinstance(error, openai.APIStatusError) else ""
        return status + without_key(words_of(error), self._key)[:_MOST_WORDS_SHOWN]

    def _failure(self, error: Exception) -> InputError:
        status, fix = getattr(error, "status_code", None), "mend that on the server"
        if status == 404 and self._names and self.model not in self._names:
            return unknown("served model", self.model, self._names)
        if status in (401, 403):
            fix = "put a key that has access in an environment variable, and name that with "
            fix += "--api-key-env" + ", and the model with --served-model" * (not self.model)
        elif status == 429 or isinstance(error, openai.APITimeoutError):
            fix = "wait, or lower --concurrency"
        elif status in (404, 405) or isinstance(error, ValueError):
            fix = f"check --served-model, and that the address is {WHICH_ADDRESS}"
        elif status is None:
            fix = "check that it is running and that the address is right"
        elif status < 500:
            fix = "mend what it names, on the server or in your account"
        return InputError(f"{self.url} failed ({self._said(error)}): {fix}.")


def _harmless(prompt: Prompt) -> Prompt:
    """Return a request that no server minds, with the same fields of the user's own."""
    fields = as_conversation(prompt).fields
    return Conversation.asking(_HARMLESS_JSON, extra=fields) if fields else _HARMLESS
