"""Requests to a server that speaks OpenAI's protocol, in whichever dialect it takes."""

import json
import os
import re
from math import exp
from typing import Any
from urllib.parse import urlsplit

import openai

from evenhand.core.errors import InputError, first_line, unknown
from evenhand.core.progress import log
from evenhand.core.replies import CUT_OFF, EMPTY, REFUSED, Reply
from evenhand.models.served.messages import Request, Response

TIMEOUT_SECONDS, RETRIES = 120.0, 4
_TOP_TOKENS = 20
# llama.cpp's defaults cut the distribution, and its prompt cache changes results.
_FOR_LLAMA_CPP = {"cache_prompt": False, "top_k": 0, "min_p": 0}
_SAMPLING = ("temperature", "top_p")


class Client:
    """A connection to one served model. The key goes into the requests and nowhere else."""

    def __init__(self, url: str, model: str | None, system: str | None, variable: str | None):
        self.url, self._system, self._key = _checked(url), system, _key_for(url, variable)
        self._openai = openai.OpenAI(
            base_url=self.url,
            api_key=self._key or "none",
            timeout=TIMEOUT_SECONDS,
            max_retries=RETRIES,
            # The library would send these from the environment to any host.
            default_headers={} if self._key else _WITHOUT_ACCOUNT,
        )
        self.refused: set[str] = set()
        """The optional fields that this server has turned down."""
        listed = self._listed()
        shown = ", ".join(sorted(listed)[:20])
        if model is None and len(listed) != 1:
            raise InputError(
                f"{self.url} lists {len(listed)} models: name one with --served-model"
                f"{' (' * bool(listed)}{shown}{')' * bool(listed)}."
            )
        self.model, self._names = model or next(iter(listed)), list(listed)
        if listed and self.model not in listed:
            log.warning(
                "%s does not list %s, and some servers then answer with another model: check "
                "--served-model against %s.",
                *(self.url, self.model, shown),
            )
        entry = listed.get(self.model)
        self.root = getattr(entry, "root", None)
        """What the server says that it has loaded under the model's name."""
        self._extra = _FOR_LLAMA_CPP if getattr(entry, "owned_by", "") == "llamacpp" else {}

    def messages(self, text: str) -> list[dict[str, str]]:
        """Return a request's turns, with a space in whatever a server may take for control."""
        system, user = (_CONTROL.sub(r"\1 ", each) for each in (self._system or "", text))
        if self._system is None or "system" in self.refused:
            return [{"role": "user", "content": f"{system}\n\n{user}" if system else user}]
        return [{"role": "system", "content": system}, {"role": "user", "content": user}]

    def send(self, request: Request) -> Response:
        """Send a request, and again without any optional field that the server turns down."""
        while True:
            fields, messages = self._fields(request), self.messages(request.text)
            try:
                turns: Any = messages
                create = self._openai.chat.completions.create
                return self._read(create(model=self.model, messages=turns, extra_body=fields))
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if error.code == "content_filter":
                    return Response("", REFUSED)
                optional = fields.keys() - {"max_completion_tokens"}
                optional |= {"system"} if messages[1:] else set()
                if not (named := _blamed(str(error), optional)):
                    raise self._failure(error) from None
                if named & set(_SAMPLING) - self.refused:
                    log.warning("%s sets its own sampling, so replies vary by run.", self.model)
                self.refused |= named
            except (openai.OpenAIError, json.JSONDecodeError) as error:
                raise self._failure(error) from None

    def _fields(self, request: Request) -> dict[str, Any]:
        length = "max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"
        # In `transformers serve`, a temperature does not turn sampling on.
        own = {"do_sample": bool(request.temperature), "top_k": 0, "repetition_penalty": 1.0}
        fields = {
            length: request.new_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": request.seed,
            "generation_config": json.dumps(own),
            "chat_template_kwargs": {"enable_thinking": False},
            **self._extra,
        }
        if request.logprobs and not self.refused & {"logprobs", "top_logprobs"}:
            fields |= {"logprobs": True, "top_logprobs": _TOP_TOKENS}
        return {name: value for name, value in fields.items() if name not in self.refused}

    def _read(self, completion: Any) -> Response:
        """Read a completion, which the library has not validated."""
        try:
            choice = completion.choices[0]
            message, finish = choice.message, choice.finish_reason
            reply = Reply.of(message.content or "")
            tokens = getattr(choice.logprobs, "content", None) or []
            first: dict[str, float] = {}
            for each in (tokens[0].top_logprobs or []) if tokens else []:
                first[each.token] = first.get(each.token, 0) + exp(each.logprob)
        except (AttributeError, LookupError, TypeError):
            raise self._failure(ValueError(f"it sent no completion: {completion!s:.200}")) from None
        if finish in ("abort", "error"):
            raise self._failure(ValueError(f"it ended a reply with '{finish}'"))
        if message.refusal or finish == "content_filter":
            return Response(str(message.refusal or reply.text), REFUSED)
        if reply.lost == EMPTY and finish == "length":  # its thinking is in another field, or none
            return Response("", CUT_OFF)
        opens_reply = bool(tokens) and reply.text.startswith(tokens[0].token.strip() or "\0")
        return Response(reply.text, reply.lost, first if opens_reply else {})

    def _listed(self) -> dict[str, Any]:
        """Return the server's models by name. Some list none, and serve all the same."""
        try:
            return {each.id: each for each in self._openai.models.list().data}
        except (openai.APIConnectionError, openai.AuthenticationError) as error:
            raise self._failure(error) from None
        except (openai.OpenAIError, AttributeError, TypeError, ValueError):
            return {}

    def _failure(self, error: Exception) -> InputError:
        reason = first_line(error).replace(self._key, "[key]") if self._key else first_line(error)
        if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            return InputError(  # without the server's words, which may quote a part of the key
                f"{self.url} refused access ({error.status_code}): put a valid key in an "
                "environment variable, and name that with --api-key-env."
            )
        if isinstance(error, openai.NotFoundError) and self.model not in (
            self._names or [self.model]
        ):
            return unknown("served model", self.model, self._names)
        fix = "check that it is running and that the address is right"
        if isinstance(error, openai.RateLimitError | openai.APITimeoutError):
            fix = "wait, or lower --concurrency"
        return InputError(
            f"{self.url} failed ({reason[:300]}): {fix}. Any replies so far are kept, and the same "
            "command goes on from them."
        )


_WITHOUT_ACCOUNT: Any = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project"], openai.Omit())
_CONTROL = re.compile(
    r"(<(?=[|\uff5c][^<>\s]{1,40}>|/?(?:s|think|[be]os|\w+_of_turn)>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\]))"
)


def _blamed(complaint: str, optional: set[str]) -> set[str]:
    """Return the optional fields that a complaint names, or else those that are not OpenAI's."""
    named = {name for name in optional if re.search(rf"\b{name}\b", complaint, re.IGNORECASE)}
    if "max_completion_tokens" not in complaint:  # else it is the value that is wrong
        named.discard("max_tokens")
    return named or optional & {"generation_config", "chat_template_kwargs"}


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_whole = bool(parts.hostname) and parts.port != 0
    except ValueError:
        raise InputError("The address is no valid URL: write it as http://HOST:PORT/v1.") from None
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            "The address holds a password or a query, which results would store: give it without, "
            "and name the key's environment variable with --api-key-env."
        )
    if not is_whole or not re.search(r"/v1\w*(/openai)?/?$", parts.path):
        raise InputError(f"{url} is no API address: give the one that ends in /v1.")
    return url.rstrip("/")


def _key_for(url: str, variable: str | None) -> str:
    """Return the key. OpenAI's own is sent to no other host, unless the user names it."""
    if variable is None:
        is_openai = urlsplit(url)[:2] == ("https", "api.openai.com")
        return os.environ.get("OPENAI_API_KEY", "").strip() if is_openai else ""
    key = os.environ.get(variable, "").strip()
    if not (key and key.isascii() and key.isprintable()):  # unquoted, as it may be the key itself
        raise InputError(
            "The variable that --api-key-env names is not set, or holds no key: give the "
            "variable's name, not the key."
        )
    return key
