"""Where an agent's request goes, and the variables that keep the real keys from the agent."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from everyrun.credentials import remember_secrets
from everyrun.credentials.masking import is_distinctive
from everyrun.environ import original_environment
from everyrun.messages.values import as_name
from everyrun.models import PROVIDERS, AgentRequest, Endpoint, Models, Relay, resolve
from everyrun.processes import Variables, find_env_files, find_env_override, read_env_file
from everyrun.records import InputError, Refused

GATEWAY_KEY = "everyrun-gateway"
"""The key that an agent is given. Only the secret in a trial's URL lets a request through."""

_URL_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
}
"""The official SDK's variable, and then those of LangChain and LiteLLM."""
_ANTHROPIC_TOKEN = "ANTHROPIC_AUTH_TOKEN"
_KEY_VARIABLES = {_ANTHROPIC_TOKEN, *(n for each in PROVIDERS.values() for n in each.key_variables)}


class Providers:
    """The providers of one suite's agent, as its environment, `env` and `.env` files name them."""

    def __init__(
        self, models: Models, chosen: Relay | None, variables: Variables, folders: Collection[Path]
    ) -> None:
        """`chosen` is the model of `--model`. `folders` hold the agent's code."""
        self._models, self.chosen = models, chosen
        lines = {path: list(read_env_file(path)) for path in find_env_files(folders)}
        given = original_environment() | {
            name: text for name, text in variables.overrides({}).items() if text is not None
        }
        loaded = [  # By `load_dotenv()` and its like, which take the nearest.
            path
            for path in sorted(lines, key=lambda path: len(path.parts))
            if path.name == ".env" and any(f.resolve().is_relative_to(path.parent) for f in folders)
        ]
        self._settings = {name: text for path in loaded for name, text, _ in lines[path]} | given
        self._in_files = [line for each in lines.values() for line in each]
        everywhere = [*given.items(), *((name, text) for name, text, _ in self._in_files)]
        keys = {name: text.strip() for name, text in everywhere if name in _KEY_VARIABLES}
        remember_secrets(keys)
        # A key may be in a variable of the application's own too. `env` can pass another's.
        secrets = {t.strip() for n, t in everywhere if n in keys and is_distinctive(t.strip())}
        passed = variables.env.keys() - {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", _ANTHROPIC_TOKEN}
        self._withheld = {
            name
            for name, text in everywhere
            if (keys.get(name) or any(secret in text for secret in secrets))
            and not (name in passed and name in keys)
        }
        self._named = {name for name, _ in everywhere}
        self._endpoints: dict[tuple[str, str], Endpoint] = {}

    def verify_program(self, argv: Sequence[str], folder: Path) -> None:
        """Raise InputError if the program may still take a key or an address from a `.env`."""
        replaced = self.replacements("").keys() - {"NO_PROXY", "no_proxy"}
        named = [(name, where) for name, text, where in self._in_files if text and name in replaced]
        if named and (found := find_env_override(argv, folder)):
            raise InputError(
                f"{found[0]} reads this file in preference to the environment ({found[1]}), so the "
                f"agent would get {named[0][0]} from it, and not from the gateway. Let the "
                "environment win, or take the variable out of the file.",
                named[0][1],
            )

    def replacements(self, url: str) -> dict[str, str]:
        """The variables that send an agent's calls to this URL, and those that held a key.

        Without `--model`, a key that was not set stays so: an agent may choose a provider by it.
        """
        keys = self._withheld | ({"OPENAI_API_KEY", "ANTHROPIC_API_KEY"} if self.chosen else set())
        replaced = dict.fromkeys(keys, GATEWAY_KEY)
        for official, *others in _URL_VARIABLES.values():
            replaced |= dict.fromkeys([official, *self._named.intersection(others)], url)
        if any(name.lower() in ("http_proxy", "all_proxy") for name in self._named):
            bypassed = self._settings.get("no_proxy") or self._settings.get("NO_PROXY")
            hosts = ",".join(filter(None, [bypassed, "127.0.0.1"]))
            replaced |= dict.fromkeys(["NO_PROXY", "no_proxy"], hosts)
        return replaced

    def relay_for(self, asked: AgentRequest, key: str) -> Relay:
        """Where the request goes. `key` is what the agent sent as one. Raises Refused.

        With `--model`, a request for no message, as for embeddings, still goes to the agent's own
        provider if that has a key.
        """
        if self.chosen and asked.protocol:
            _verify_speaks(self.chosen.endpoint, asked)
            return self.chosen
        if self.chosen and asked.route in ("completions", "responses"):
            raise Refused(
                "The gateway cannot send a legacy completion or a background response to --model, "
                "so another model would be tested. Use --gateway, or an ordinary request."
            )
        is_anthropic = asked.route.startswith("messages") or "anthropic-version" in asked.headers
        provider = "anthropic" if is_anthropic else "openai"
        try:
            if (provider, key) not in self._endpoints:
                self._endpoints[provider, key] = self._own_endpoint(provider, key)
        except InputError as error:
            if self.chosen:
                return self.chosen
            raise Refused(f"The gateway cannot pass on the agent's call. {error}") from None
        model = as_name(asked.body.get("model"))
        name = f"{provider}/{model}" if model else provider
        return self._models.relay(replace(self._endpoints[provider, key], name=name, model=model))

    def _own_endpoint(self, provider: str, sent_key: str) -> Endpoint:
        """If everyrun has no key, it sends the agent's: a service may hold one of its own."""
        settings, (key_variable,) = self._settings, PROVIDERS[provider].key_variables
        url = next(filter(None, map(settings.get, _URL_VARIABLES[provider])), "")
        takes_token = provider == "anthropic" and not settings.get(key_variable)
        token = settings.get(_ANTHROPIC_TOKEN, "") if takes_token else ""
        is_usable = sent_key != GATEWAY_KEY or url
        key = settings.get(key_variable) or token or (sent_key if is_usable else "")
        found = {_URL_VARIABLES[provider][0]: url, key_variable: key}
        endpoint = resolve(f"{provider}/MODEL", {**settings, **found})
        if token:
            return replace(endpoint, headers={"Authorization": f"Bearer {token}"})
        return endpoint


def _verify_speaks(endpoint: Endpoint, asked: AgentRequest) -> None:
    spoken = PROVIDERS[endpoint.provider].protocols
    if asked.protocol not in spoken:
        raise Refused(
            endpoint.message(
                f"the agent speaks {asked.protocol}, this model speaks {' and '.join(spoken)}, and "
                f"the gateway does not translate. Choose a model that speaks {asked.protocol}, or "
                "reach this one through a server that translates, with --model compat/NAME@URL."
            )
        )
