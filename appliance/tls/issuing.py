"""Getting a certificate from an ACME server. This blocks, and its imports are heavy."""

from collections.abc import MutableMapping
from pathlib import Path

import requests
from acme import challenges, client, crypto_util, errors, messages
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from josepy.jwa import ES256
from josepy.jwk import JWKEC

from appliance import __version__
from appliance.config.folder import write_whole
from appliance.config.sections.tls import Tls
from appliance.model.errors import UserError

_OTHER_SERVER = (
    "another server answers for {domain} on port 80; check that its A and AAAA records both point at "
    "this machine, and that no proxy stands in front"
)
# By the kinds of problem in RFC 8555, section 6.7.
_ADVICE = {
    "dns": "give {domain} an A or AAAA record with this machine's public address, and let it spread",
    "connection": "the authority could not reach {domain} on port 80; open ports 80 and 443 in this "
    "machine's firewall and in your provider's, and check that the domain points at this machine",
    "unauthorized": _OTHER_SERVER,
    "incorrectResponse": _OTHER_SERVER,
    "tls": _OTHER_SERVER,
    "caa": "a CAA record of {domain} forbids this authority; add one that allows it",
    "rateLimited": "the authority has been asked too often; wait as long as it says",
    "invalidContact": "correct `email` under [tls]",
    "rejectedIdentifier": "use a public domain that you control",
}


def issue(tls: Tls, file: Path, answers: MutableMapping[str, str]) -> None:
    """Write a new key and its chain to `file`. Meanwhile `answers` has what to serve at which path."""
    assert tls.domain
    try:
        acme = _sign_in(tls, file.with_name("account.key"))
        key = _new_key()
        order = acme.new_order(crypto_util.make_csr(key, [tls.domain]))
        for authorization in order.authorizations:
            if authorization.body.status == messages.STATUS_PENDING:
                _answer(acme, authorization, answers)
        chain = acme.poll_and_finalize(order).fullchain_pem
    except (errors.Error, requests.RequestException) as error:
        raise UserError(f"no certificate for {tls.domain}: {_explain(error, tls)}") from None
    finally:
        answers.clear()
    write_whole(file, key + chain.encode())


def _sign_in(tls: Tls, key_file: Path) -> client.ClientV2:
    if not key_file.exists():
        write_whole(key_file, _new_key())
    network = client.ClientNetwork(
        JWKEC.load(key_file.read_bytes()),
        alg=ES256,
        verify_ssl=str(tls.acme_ca) if tls.acme_ca else True,  # type: ignore[arg-type]
        user_agent=f"Hookstead/{__version__}",
    )
    acme = client.ClientV2(client.ClientV2.get_directory(tls.acme_directory, network), network)
    try:
        acme.new_account(messages.NewRegistration.from_data(email=tls.email, terms_of_service_agreed=True))
    except errors.ConflictError as known:
        network.account = messages.RegistrationResource(uri=known.location, body=messages.Registration())
    return acme


def _answer(
    acme: client.ClientV2, authorization: messages.AuthorizationResource, answers: MutableMapping[str, str]
) -> None:
    assert acme.net.key
    for offer in authorization.body.challenges:
        if isinstance(offer.chall, challenges.HTTP01):
            response, answers[offer.chall.path] = offer.chall.response_and_validation(acme.net.key)
            acme.answer_challenge(offer, response)
            return
    raise errors.Error("the authority offers no check over HTTP")


def _new_key() -> bytes:
    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _explain(error: Exception, tls: Tls) -> str:
    match error:
        case errors.ValidationError():
            problem = next(offer.error for offer in error.failed_authzrs[0].body.challenges if offer.error)
        case errors.IssuanceError():
            problem = error.error
        case messages.Error():
            problem = error
        case errors.TimeoutError():
            return "the authority did not decide in time"
        case requests.RequestException():
            return f"no usable answer from {tls.acme_directory}; can this machine reach it? ({error})"
        case _:
            return str(error)
    # Some authorities count a failed look-up as a failed connection.
    kind = "dns" if "could not resolve" in str(problem.detail).lower() else problem.code
    advice = _ADVICE.get(kind or "", "the authority refused")
    return f"{advice.format(domain=tls.domain)} (it said: {problem.detail})"
