"""How a Python function is offered to HCL."""

from collections.abc import Callable, Sequence

from rota.jobfiles.hcl.errors import HclError
from rota.jobfiles.hcl.limits import Budget
from rota.jobfiles.hcl.values import Value

Parameter = Callable[[Value], Value]


class Function:
    """`run`, with a conversion for each parameter. The last `optional` ones may be left out.

    `rest` converts any further arguments. A lookup takes no longer on a large collection, so it
    does not pay for its arguments. `cost` gives the extra steps that a slow function is charged.
    One whose cost shows only as it runs is `metered`, and gets the budget as its first argument.
    """

    def __init__(
        self,
        run: Callable[..., Value],
        *parameters: Parameter,
        optional: int = 0,
        rest: Parameter | None = None,
        is_lookup: bool = False,
        cost: Callable[..., int] | None = None,
        metered: bool = False,
    ) -> None:
        self.is_lookup = is_lookup
        self._run = run
        self._parameters = parameters
        self._least = len(parameters) - optional
        self._rest = rest
        self._cost = cost
        self._metered = metered

    def call(self, arguments: Sequence[Value], budget: Budget) -> Value:
        budget.spend(len(arguments))
        parameters = list(self._parameters[: len(arguments)])
        if self._rest:
            parameters += [self._rest] * (len(arguments) - len(parameters))
        if not self._least <= len(arguments) == len(parameters):
            raise HclError(f"expected {self._arity()}, not {len(arguments)}")
        try:
            converted = [convert(one) for convert, one in zip(parameters, arguments, strict=True)]
            if self._cost:
                budget.spend(self._cost(*converted))
            return self._run(budget, *converted) if self._metered else self._run(*converted)
        except (ValueError, ArithmeticError) as error:
            raise HclError(str(error)) from None

    def _arity(self) -> str:
        most = len(self._parameters)
        if self._rest:
            return f"{self._least} or more arguments"
        if self._least < most:
            return f"{self._least} to {most} arguments"
        return "1 argument" if most == 1 else f"{most} arguments"
