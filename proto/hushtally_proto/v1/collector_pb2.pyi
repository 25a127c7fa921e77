from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OUTCOME_UNSPECIFIED: _ClassVar[Outcome]
    ACCEPTED: _ClassVar[Outcome]
    UNKNOWN_FINGERPRINT: _ClassVar[Outcome]
    UNDECLARED_LABEL: _ClassVar[Outcome]
    WRONG_LENGTH: _ClassVar[Outcome]
    IMPOSSIBLE_REPORT: _ClassVar[Outcome]
    PERIOD_OUTSIDE_WINDOW: _ClassVar[Outcome]
    TOO_LARGE: _ClassVar[Outcome]
    RETIRED: _ClassVar[Outcome]
OUTCOME_UNSPECIFIED: Outcome
ACCEPTED: Outcome
UNKNOWN_FINGERPRINT: Outcome
UNDECLARED_LABEL: Outcome
WRONG_LENGTH: Outcome
IMPOSSIBLE_REPORT: Outcome
PERIOD_OUTSIDE_WINDOW: Outcome
TOO_LARGE: Outcome
RETIRED: Outcome

class SubmitRequest(_message.Message):
    __slots__ = ("batches",)
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    batches: _containers.RepeatedCompositeFieldContainer[Batch]
    def __init__(self, batches: _Optional[_Iterable[_Union[Batch, _Mapping]]] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("id", "fingerprint", "period_start", "labels", "reports")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    PERIOD_START_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    fingerprint: bytes
    period_start: int
    labels: _containers.ScalarMap[str, str]
    reports: bytes
    def __init__(self, id: _Optional[bytes] = ..., fingerprint: _Optional[bytes] = ..., period_start: _Optional[int] = ..., labels: _Optional[_Mapping[str, str]] = ..., reports: _Optional[bytes] = ...) -> None: ...

class SubmitResponse(_message.Message):
    __slots__ = ("verdicts",)
    VERDICTS_FIELD_NUMBER: _ClassVar[int]
    verdicts: _containers.RepeatedCompositeFieldContainer[Verdict]
    def __init__(self, verdicts: _Optional[_Iterable[_Union[Verdict, _Mapping]]] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ("outcome", "detail")
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    outcome: Outcome
    detail: str
    def __init__(self, outcome: _Optional[_Union[Outcome, str]] = ..., detail: _Optional[str] = ...) -> None: ...
