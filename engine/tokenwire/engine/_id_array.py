"""Defines the array type in which callers get ids."""

from array import array
from typing import TYPE_CHECKING, Any, Self

from tokenwire.engine._forking import IMPORTING

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    _Array = array[int]
else:
    _Array = array  # It takes no type argument before Python 3.12.


class IdArray(_Array):
    """An `array("i")` that other libraries recognize as an array of numbers.

    Hugging Face's `datasets` looks for `__array__`. Without it, `Dataset.map` stores an array as
    `{"itemsize": 4, "typecode": "i"}`, and the ids are lost with no error.

    The base class gives a plain array for a slice, a sum or a copy, so those are overridden.
    """

    __slots__ = ()

    def __array__(
        self, dtype: "DTypeLike | None" = None, copy: bool | None = None
    ) -> "NDArray[Any]":
        with IMPORTING:
            import numpy

        # A view would prevent this array from growing, so the default is a copy.
        return numpy.array(memoryview(self), dtype, copy=copy is not False)

    def __getitem__(self, index: Any) -> Any:
        item = array.__getitem__(self, index)
        return item if type(item) is int else type(self)(self.typecode, item)

    def __add__(self, other: "array[int]") -> Self:
        return type(self)(self.typecode, super().__add__(other))

    def __mul__(self, times: int) -> Self:
        return type(self)(self.typecode, super().__mul__(times))

    __rmul__ = __mul__

    def __copy__(self) -> Self:
        return type(self)(self.typecode, self)

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()
