"""The base of every value that is stored or sent as JSON."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __eq__(self, other: object) -> bool:
        """By fields alone. Pydantic would first compare cached properties too, and arrays refuse that."""
        return type(other) is type(self) and all(getattr(self, f) == getattr(other, f) for f in type(self).model_fields)


def first_problem(error: ValidationError) -> str:
    """One line that names the field and what is wrong with it."""
    problem = error.errors()[0]
    place, message = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
