"""A server's certificate and key."""

import ssl
from pathlib import Path
from typing import NoReturn

from rota.projections.errors import InvalidInputError


class Tls:
    """`context` serves what the files held when they were last read."""

    def __init__(self, certificate: Path, key: Path | None) -> None:
        self._certificate, self._key = certificate, key or certificate
        self.context = self._loaded(None)

    def reload(self) -> None:
        """Files that cannot be used change nothing."""
        self._loaded(None)
        self._loaded(self.context)

    def _loaded(self, context: ssl.SSLContext | None) -> ssl.SSLContext:
        context = context or ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            for path in (self._certificate, self._key):  # OpenSSL would not say which is missing
                path.open().close()
            context.load_cert_chain(self._certificate, self._key, self._refuse_password)
        except ssl.SSLError as error:
            files = f"{self._certificate} and {self._key}"
            cause = "do not belong together" if "MISMATCH" in str(error) else "are not in PEM form"
            raise InvalidInputError(f"the certificate and the key in {files} {cause}") from None
        except OSError as error:
            raise InvalidInputError(f"{error.filename}: {error.strerror}") from None
        return context

    def _refuse_password(self) -> NoReturn:
        raise InvalidInputError(f"{self._key}: the key has a password, which a server cannot ask")
