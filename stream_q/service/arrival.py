"""What a learner makes sure of before it takes up its session."""

import logging

from stream_q.core.labels import printable
from stream_q.service.config import Config
from stream_q.service.leftovers import standing
from stream_q.service.notices import Notices
from stream_q.transport.errors import Refused
from stream_q.transport.mqtt.broker import Broker
from stream_q.transport.mqtt.link import connect
from stream_q.transport.mqtt.presence import Owner, Survey, survey
from stream_q.transport.mqtt.session import Session
from stream_q.transport.mqtt.trial import BLIND, FORGETFUL, Behaviour, try_out

log = logging.getLogger("stream_q")


async def speaks_version5(broker: Broker) -> bool:
    async with connect(broker, version5=None) as link:
        return link.version5


async def vet(broker: Broker, config: Config, session: Session, version5: bool) -> Behaviour:
    """Try the broker, and raise Refused if it cannot keep the promises that we make."""
    topics = config.topics
    scratch, client_id = topics.learner(session.name, "trial"), session.id_for("trial")
    behaviour = await try_out(broker, scratch, client_id if session.persistent else None, version5)
    if behaviour.dots == "refused" and "." in "".join(
        (topics.pattern, topics.table, *config.engine.options.sections)
    ):
        raise Refused(f"{broker} takes no dot in a topic. Use names without dots.")
    if behaviour.fault and session.persistent and not config.at_least_once:
        mend = {
            BLIND: f"Let this user read and write {topics.learner('#')}",
            FORGETFUL: "On Mosquitto, take out `per_listener_settings true`, which does that",
        }.get(behaviour.fault)
        raise Refused(
            f"On {broker} a crash could double or reorder plain messages: {behaviour.fault}. "
            f"{mend or 'Use Mosquitto'}, or accept that with --at-least-once. Numbered messages "
            "are exact on any broker."
        )
    return behaviour


async def last_owner(
    broker: Broker,
    config: Config,
    session: Session,
    behaviour: Behaviour,
    version5: bool,
    notices: Notices,
    fleet: str | None,
) -> Owner | None:
    """Who had this session last. Raises Refused if a learner has it now.

    Two learners with one client id would evict each other for ever, and split the stream.
    """
    async with survey(broker, config.topics, version5, own=session.name) as surveyed:
        others = {seen.name: seen for seen in surveyed.found}
        own = others.pop(session.name, None)
        claimed = own.state.online if own else not behaviour.retains
        if claimed and await surveyed.answers(session.name):
            raise Refused(
                "Another learner is online with this MQTT session, as happens when a copied "
                "data folder is served. Stop it, or give this one its own --client-id."
            )
        await _refuse_second_bridge(surveyed, session.name, fleet)
        if others.pop(session.client_id, None):  # release 0.1.0 showed the client id there
            await surveyed.forget(session.client_id)
    if left := sum(standing(seen).startswith("folder") for seen in others.values()):
        notices.warn(
            "leftovers",
            f"The broker keeps every message for {left:,} other session{'s' * (left > 1)} with no "
            "learner, whose folder is gone or elsewhere. See `stream-q sessions`.",
        )
    return own.owner if own else None


async def be_the_only_bridge(broker: Broker, config: Config, name: str, fleet: str) -> None:
    """Once this one has shown itself, for a second that began at the same time."""
    async with survey(broker, config.topics) as surveyed:
        await _refuse_second_bridge(surveyed, name, fleet)


async def abandoned_session(broker: Broker, config: Config, fleet: str) -> str | None:
    """The client id of this fleet's earlier bridge. Raises Refused if that one is running."""
    async with survey(broker, config.topics) as surveyed:
        await _refuse_second_bridge(surveyed, "", fleet)
        return next((s.client_id for s in surveyed.found if s.state.fleet == fleet), None)


async def _refuse_second_bridge(surveyed: Survey, name: str, fleet: str | None) -> None:
    for seen in surveyed.found if fleet else ():
        is_rival = seen.name != name and seen.state.fleet == fleet and seen.state.online
        if is_rival and await surveyed.answers(seen.name):
            place = f" ({seen.owner.folder} on {seen.owner.host})" if seen.owner else ""
            raise Refused(
                f"Another bridge{printable(place)} forwards this broker to this fleet, and two "
                "would double every transition. Run one bridge for each broker."
            )
