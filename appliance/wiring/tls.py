"""HTTPS: keeping the certificate fresh. `listeners.py` opens its ports."""

from appliance.config.settings import Settings
from appliance.model.handlers import Job
from appliance.model.units import HOUR
from appliance.tls.certificate import CurrentCertificate
from appliance.tls.renewal import Renewal
from appliance.wiring.core import Core

JOB = "certificate"


async def wire(core: Core) -> None:
    tls = core.current.settings.tls
    if tls is None:
        return
    certificate = core.parts.add(CurrentCertificate(tls, core.current.folder, core.clock))
    renewal = core.parts.add(Renewal(certificate, core.clock))
    await certificate.refresh()
    core.scheduler.set(Job(JOB, HOUR, renewal.run))
    core.receiver.other_paths.append(renewal.answer_check)

    def check_now(settings: Settings) -> None:
        # The ports stay open until the next start, so without [tls] the last certificate stays too.
        certificate.tls = settings.tls or certificate.tls
        renewal.allow_retry()
        core.scheduler.start_now(JOB)

    async def watch_files() -> None:
        while True:
            await certificate.changed()
            core.scheduler.start_now(JOB)

    core.current.follow(check_now)
    core.background.append(watch_files)
