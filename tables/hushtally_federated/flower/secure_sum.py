"""Both ends of Flower's SecAgg+. No site may drop out, so a sum always includes every site."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MessageType, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitIns, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.compat.common import recorddict_compat as records
from flwr.proto.message_pb2 import Message as MessageProto
from flwr.server import LegacyContext
from flwr.server.strategy import FedAvg
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow import constant as workflow
from flwr.supercore.task_identity import TaskIdentity

from hushtally_core.errors import HushtallyError
from hushtally_curator.columns import Floats
from hushtally_federated.flower.payloads import pack, unpack
from hushtally_federated.sites.federation import SUM_LEVELS, SUM_MODULUS, SUM_RANGE
from hushtally_federated.sites.site import Question, Site

_FIRST_NODE = 10  # Flower keeps the lowest ids for itself


class Masker:
    """A site's end of the secure sum. It masks the site's answer, and refuses weaker settings."""

    def __init__(self, site: Site, sites: int) -> None:
        self._site, self._context = site, Context(0, 0, {}, RecordDict(), {})
        self._agreed = {
            Key.SHARE_NUMBER: max(sites, 2),
            Key.THRESHOLD: max(sites, 2),
            Key.CLIPPING_RANGE: SUM_RANGE,
            Key.TARGET_RANGE: SUM_LEVELS,
            Key.MOD_RANGE: SUM_MODULUS,
            Key.MAX_WEIGHT: 1.0,
        }

    def reply(self, data: bytes) -> bytes:
        message = message_from_proto(MessageProto.FromString(data))
        given = message.content.config_records[RECORD_KEY_CONFIGS]
        # Flower would let any other type of message through without a mask.
        if message.metadata.message_type != MessageType.TRAIN or (
            given[Key.STAGE] == Stage.SETUP
            and any(given[key] != value for key, value in self._agreed.items())
        ):
            raise HushtallyError("The coordinator asked for a weaker sum than was agreed.")
        reply = secaggplus_mod(message, self._context, self._addend)
        return message_to_proto(reply).SerializeToString()

    def _addend(self, message: Message, _: Context) -> Message:
        question = unpack(records.recorddict_to_fitins(message.content, True).config)
        vector = ndarrays_to_parameters([self._site.answer(question, summed=True)])
        result = FitRes(Status(Code.OK, ""), vector, 1, {})  # The weight is not masked, so it is 1.
        return Message(records.fitres_to_recorddict(result, False), reply_to=message)


class _Round(FedAvg):
    """Acts as both the strategy and the grid that Flower's workflow calls, for one sum."""

    def __init__(
        self, questions: Sequence[Question], send: Callable[[Mapping[int, bytes]], list[bytes]]
    ) -> None:
        super().__init__()
        self._questions, self._send = questions, send
        self.mean: Floats | None = None

    def configure_fit(self, *_: Any, **__: Any) -> list[tuple[Any, FitIns]]:
        return [
            (SimpleNamespace(node_id=node), FitIns(ndarrays_to_parameters([]), pack(question)))
            for node, question in enumerate(self._questions, _FIRST_NODE)
        ]

    def send_and_receive(self, messages: Iterable[Message], **_: Any) -> list[Message]:
        sent = {
            each.metadata.dst_node_id - _FIRST_NODE: message_to_proto(each).SerializeToString()
            for each in messages
        }
        return [message_from_proto(MessageProto.FromString(each)) for each in self._send(sent)]

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        (self.mean,) = parameters_to_ndarrays(results[0][1].parameters)
        return None, {}


def secure_sum(
    questions: Sequence[Question], send: Callable[[Mapping[int, bytes]], list[bytes]]
) -> Floats:
    """The coordinator's end. `send` delivers messages by site index, and raises if one is lost."""
    TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = 0, 0, 1
    state = RecordDict()
    state[workflow.MAIN_CONFIGS_RECORD] = ConfigRecord({workflow.Key.CURRENT_ROUND: 1})
    state[workflow.MAIN_PARAMS_RECORD] = ArrayRecord()
    one: Any = _Round(questions, send)
    SecAggPlusWorkflow(
        num_shares=1.0,  # These two are fractions of the sites.
        reconstruction_threshold=1.0,
        max_weight=1.0,
        clipping_range=SUM_RANGE,
        quantization_range=SUM_LEVELS,
        modulus_range=SUM_MODULUS,
    )(one, LegacyContext(Context(0, 0, {}, state, {}), strategy=one))
    if one.mean is None:
        raise HushtallyError("Flower could not finish the secure sum.")
    total: Floats = one.mean * len(questions)
    return total
