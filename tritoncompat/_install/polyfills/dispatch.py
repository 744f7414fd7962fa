"""Pass a kernel's attributes, calls and operators through the hooks, for both the compiler and the interpreter."""

from __future__ import annotations

import abc
from typing import Any

from triton.errors import TritonError

from tritoncompat._install.polyfills import usage
from tritoncompat._install.polyfills.attempts import Attempt, HookList
from tritoncompat._install.polyfills.site import Call, Operation, Operator, PythonFunction, Unchanged


def is_users(function: PythonFunction) -> bool:
    """Say whether a function is outside Triton and this library. Triton's own keep the rules they were written for."""
    return usage.package_of(function.__module__ or "") not in ("triton", "tritoncompat")


def root_cause(error: Exception) -> Exception:
    """Return the error that Triton has wrapped, once for each function on the way."""
    while isinstance(error, TritonError) and isinstance(cause := error.__cause__ or error.__context__, Exception):
        if error.__cause__ is None and not error.__suppress_context__:
            break  # it was merely raised while another error was being handled
        error = cause
    return error


class Dispatcher(abc.ABC):
    """The part of a `Site` that asks the hooks. A subclass says what Triton itself does."""

    def __init__(self, attempt: Attempt, function: PythonFunction) -> None:
        self.function = function
        self._attempt = attempt

    @abc.abstractmethod
    def stock_attribute(self, owner: object, name: str) -> Any:
        """Return `owner.name` as Triton does, without the hooks."""

    @abc.abstractmethod
    def stock_call(self, call: Call) -> Any:
        """Make a call as Triton does, without the hooks."""

    @abc.abstractmethod
    def stock_operate(self, operation: Operation) -> Any:
        """Apply an operator as Triton does, without the hooks."""

    def attribute(self, owner: object, name: str) -> Any:
        try:
            return self.stock_attribute(owner, name)
        except AttributeError:
            value = self._ask(self._attempt.missing_attribute, owner, name)
            if value is NotImplemented:
                raise
            return value

    def call(self, function: object, /, *args: object, **kwargs: object) -> Any:
        call = Call(function, args, kwargs)
        result = self._ask(self._attempt.call, call)
        if result is not NotImplemented:
            return result
        try:
            return self.stock_call(call)
        except Exception as error:
            result = self._ask(self._attempt.failed_call, call, root_cause(error))
            if result is NotImplemented:
                raise
            return result

    def operate(self, operator: Operator, left: object, right: object) -> Any:
        operation = Operation(operator, left, right)
        result = self._ask(self._attempt.operator, operation)
        if result is not NotImplemented:
            return result
        try:
            return self.stock_operate(operation)
        except Exception as error:
            result = self._ask(self._attempt.failed_operator, operation, root_cause(error))
            if result is NotImplemented:
                raise
            return result

    def _ask(self, hooks: HookList, *arguments: object) -> Any:
        """Return the result of the first hook that does not decline, or `NotImplemented`."""
        for polyfill, hook in hooks:
            result = hook(self, *arguments)
            if isinstance(result, Unchanged):
                return result.value
            if result is not NotImplemented:
                self._attempt.uses.add(usage.Use(polyfill.name, usage.package_of(self.function.__module__ or "")))
                return result
        return NotImplemented
