"""Reads kubeconfig files as kubectl does: merged, and with paths relative to the file that gives them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Meta, field
from yarl import URL

from moorage.model.errors import BadInput, describe

# It names the context to use instead of the current one.
CONTEXT_VARIABLE = "MOORAGE_KUBE_CONTEXT"

_HeaderValue = Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f]*\Z")]
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"
_AUTH_PROVIDERS = ("oidc", "gcp")


class _Entry(msgspec.Struct, frozen=True, kw_only=True, rename="kebab"):
    extensions: list[dict[str, Any]] = []


class Context(_Entry, frozen=True):
    cluster: str
    user: str = ""
    namespace: str = ""


class Cluster(_Entry, frozen=True):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    # Moorage never asks for compression, so only a plugin is told of this.
    disable_compression: bool = False

    def __post_init__(self) -> None:
        server = URL(self.server)
        if server.scheme not in ("http", "https") or not server.host:
            raise ValueError("the server must be a URL such as https://HOST:PORT")

    @property
    def exec_config(self) -> Any:
        """What the cluster's entry has to say to an exec plugin."""
        return next((each.get("extension") for each in self.extensions if each.get("name") == _EXEC_EXTENSION), None)


class Variable(msgspec.Struct, frozen=True):
    name: str
    value: str = ""


class Exec(msgspec.Struct, frozen=True, rename="camel"):
    command: str
    api_version: str
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = "IfAvailable"


class Oidc(msgspec.Struct, frozen=True, rename="kebab"):
    idp_issuer_url: str = ""
    idp_certificate_authority: str = ""
    idp_certificate_authority_data: str = ""
    client_id: str = ""
    client_secret: str = ""
    id_token: str = ""
    refresh_token: str = ""


class AuthProvider(msgspec.Struct, frozen=True):
    name: str
    config: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.name not in _AUTH_PROVIDERS:
            raise ValueError(f"Moorage does not support the auth-provider {self.name!r:.100}: use an exec plugin")


class User(_Entry, frozen=True):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None
    as_user: _HeaderValue = field(default="", name="as")
    as_uid: _HeaderValue = ""
    as_groups: list[_HeaderValue] = []
    as_user_extra: dict[str, list[_HeaderValue]] = {}

    def __post_init__(self) -> None:
        if not self.as_user and (self.as_uid or self.as_groups or self.as_user_extra):
            raise ValueError("as-uid, as-groups and as-user-extra need `as`")
        if self.exec and self.auth_provider:
            raise ValueError("give either exec or auth-provider")

    @property
    def plugin(self) -> Exec | None:
        """As in kubectl, a plugin is not run for a user who has a token, a password or a certificate."""
        given = self.token, self.token_file, self.username, self.client_certificate, self.client_certificate_data
        return None if any(given) else self.exec

    @property
    def oidc(self) -> Oidc | None:
        """As in kubectl, a token in the kubeconfig wins over it."""
        provider = None if self.token or self.token_file else self.auth_provider
        return msgspec.convert(provider.config, Oidc) if provider and provider.name == "oidc" else None

    def impersonation_headers(self) -> Iterator[tuple[str, str]]:
        if self.as_user:
            yield "Impersonate-User", self.as_user
        if self.as_uid:
            yield "Impersonate-Uid", self.as_uid
        for group in self.as_groups:
            yield "Impersonate-Group", group
        for key, values in self.as_user_extra.items():
            for value in values:
                yield f"Impersonate-Extra-{quote(key, safe='')}", value


class Chosen(NamedTuple):
    """One context, with its cluster and its user."""

    name: str
    namespace: str
    cluster: Cluster
    user: User
    # What kubectl would pass over in silence, though it is most likely misspelt.
    warnings: list[str]


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[dict[str, Any]] | None = None
    contexts: list[dict[str, Any]] | None = None
    users: list[dict[str, Any]] | None = None


E = TypeVar("E", bound=_Entry)


def kubeconfig_paths(given: str | None) -> list[Path]:
    names = [given] if given else os.environ.get("KUBECONFIG", "").split(os.pathsep)
    paths = [Path(name).expanduser() for name in names if name]
    # As in kubectl, some of a list's files may be missing.
    return [path for path in paths if path.exists()] or paths


def context_names(paths: Sequence[Path]) -> list[str]:
    return sorted({str(entry.get("name")) for path in paths for entry in _read(path).contexts or ()})


def choose(paths: Sequence[Path], name: str = "") -> Chosen:
    """The named context, or else the current one. The first file to set a value wins.

    Raises `BadInput` for a file that cannot be read, and ValueError for an entry that cannot be used.
    """
    files = {path: _read(path) for path in paths}
    name = name or next((file.current_context for file in files.values() if file.current_context), "")
    if not name:
        raise ValueError("it sets no current-context")
    warnings: list[str] = []

    def entry(shape: type[E], name: str) -> E:
        kind = shape.__name__.lower()
        if (fields := _find(files, kind, name)) is None:
            raise ValueError(f"it has no {kind} named {name}")
        known = {each.encode_name for each in msgspec.structs.fields(shape)}
        warnings.extend(f"the {kind} {name} has the unknown field {key}" for key in fields if key not in known)
        try:
            return msgspec.convert(fields, shape)
        except msgspec.ValidationError as error:
            raise ValueError(f"the {kind} {name}: {error}") from None

    context = entry(Context, name)
    user = User()
    if _find(files, "user", context.user) is not None:
        user = entry(User, context.user)
    elif context.user:
        warnings.append(f"there is no user named {context.user}, so requests are anonymous")
    return Chosen(name, context.namespace, entry(Cluster, context.cluster), user, warnings)


def _find(files: dict[Path, _File], kind: str, name: str) -> dict[str, Any] | None:
    for path, file in files.items():
        for entry in getattr(file, f"{kind}s") or ():
            if str(entry.get("name")) == name:
                if not isinstance(fields := entry.get(kind) or {}, dict):
                    raise ValueError(f"the {kind} {name} is not a mapping")
                return _resolved(_without_nulls(fields), path.absolute().parent)
    return None


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """kubectl writes null for an empty list, and reads null as unset."""
    given = ((key, value) for key, value in fields.items() if value is not None)
    return {key: _without_nulls(value) if isinstance(value, dict) else value for key, value in given}


def _resolved(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    for key in _PATHS:
        if fields.get(key) and isinstance(fields[key], str):
            fields[key] = str(folder / fields[key])
    match fields:
        # A command without a slash is looked for on PATH.
        case {"exec": {"command": str(command)}} if os.sep in command:
            fields["exec"]["command"] = str(folder / command)
    return fields


def _read(path: Path) -> _File:
    try:
        return msgspec.yaml.decode(path.read_bytes(), type=_File | None) or _File()
    except OSError as error:
        raise BadInput(f"cannot read kubeconfig {path}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise BadInput(f"kubeconfig {path} is malformed: {describe(error)}") from None
