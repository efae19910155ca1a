"""Form helpers. A form collects values for the same function that the API calls."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from dashboard.site import AdminRequest
from prefixledger.errors import BadInput
from registry.errors import Refusal


class PageForm(forms.Form):
    template_name = "dashboard/parts/form.html"
    request: AdminRequest

    @classmethod
    def bind(cls, request: AdminRequest, **initial: Any) -> Self:
        """Make the form for a request. It is bound to the data of a POST, and otherwise unbound."""
        data, files = (request.POST, request.FILES) if request.method == "POST" else (None, None)
        form = cls(data, files, initial=initial)
        form.request = request
        return form

    @contextmanager
    def catch_refusals(self) -> Iterator[None]:
        """Turn a refusal in the block into an error of the form, so that nothing typed is lost."""
        try:
            yield
        except (Refusal, BadInput) as refusal:
            if isinstance(refusal, BadInput) and refusal.field in self.fields:
                self.add_error(refusal.field, refusal.message)
            else:
                self.add_error(None, str(refusal))

    def render_page(self, template: str = "dashboard/form.html", **context: Any) -> HttpResponse:
        status = 400 if self.errors else 200
        return render(self.request, template, context | {"form": self}, status=status)

    def render_confirmation(self, title: str, warning: str, **context: Any) -> HttpResponse:
        """Ask whether to go ahead. The first word of the title labels the button."""
        button = title.split()[0]
        return self.render_page(title=title, warning=warning, button=button, danger=True, **context)

    def require_valid(self) -> dict[str, Any]:
        """Return the values or raise the first error, for input that has no form on the page."""
        for field, errors in self.errors.items():
            raise BadInput(str(errors[0]), field.strip("_"))
        return self.cleaned_data


class TextareaField(forms.CharField):
    widget = forms.Textarea({"rows": 3})


class DatePickerField(forms.DateField):
    widget = forms.DateInput({"type": "date"})


def make_choices(names: Iterable[Any], empty: str = "") -> list[tuple[str, str]]:
    return [("", empty)] * bool(empty) + [(str(name), str(name)) for name in names]


def redirect_success(request: AdminRequest, message: str, page: str, *args: object) -> HttpResponse:
    messages.success(request, message)
    return redirect(f"admin:{page}", *args)
