"""How a page writes: a form collects values for the same function that the API calls."""

from collections.abc import Callable, Iterable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from dashboard.site import AdminRequest
from prefixledger.errors import BadInput
from registry.errors import Refusal


class PageForm(forms.Form):
    template_name = "dashboard/parts/form.html"

    def refuse(self, refusal: Exception) -> None:
        if isinstance(refusal, BadInput) and refusal.field in self.fields:
            self.add_error(refusal.field, refusal.message)
        else:
            self.add_error(None, str(refusal))

    def require_valid(self) -> dict[str, Any]:
        """The values of a form that comes from an address, where there is no field to mark."""
        for field, errors in self.errors.items():
            raise BadInput(str(errors[0]), field.strip("_"))
        return self.cleaned_data


class TextareaField(forms.CharField):
    widget = forms.Textarea({"rows": 3})


class DatePickerField(forms.DateField):
    widget = forms.DateInput({"type": "date"})


class NameListField(forms.CharField):
    """A list, separated by commas or spaces."""

    def clean(self, value: Any) -> list[str]:
        return super().clean(value).replace(",", " ").split()


def make_choices(names: Iterable[Any], empty: str = "") -> list[tuple[str, str]]:
    return [("", empty)] * bool(empty) + [(str(name), str(name)) for name in names]


def bind_form(form_class: type[PageForm], request: AdminRequest, **initial: Any) -> Any:
    data, files = (request.POST, request.FILES) if request.method == "POST" else (None, None)
    return form_class(data, files, initial=initial)


def handle_form(
    request: AdminRequest,
    form: PageForm,
    perform: Callable[..., HttpResponse],
    template: str = "dashboard/form.html",
    more: Callable[[], dict[str, Any]] = dict,
    **context: Any,
) -> HttpResponse:
    """Call `perform` with the form's values. A refusal shows the form again, as it was typed.

    `more` gives the context that is too slow to build for a write that then redirects.
    """
    if form.is_valid():
        try:
            return perform(**form.cleaned_data)
        except (Refusal, BadInput) as refusal:
            form.refuse(refusal)
    context |= {"form": form, **more()}
    return render(request, template, context, status=400 if form.errors else 200)


def redirect_success(request: AdminRequest, message: str, page: str, *args: object) -> HttpResponse:
    messages.success(request, message)
    return redirect(f"admin:{page}", *args)


def confirm_action(
    request: AdminRequest,
    perform: Callable[[], HttpResponse],
    title: str,
    warning: str,
    **context: Any,
) -> HttpResponse:
    """A form with no fields, whose button is the first word of its title."""
    context |= {"title": title, "warning": warning, "button": title.split()[0], "danger": True}
    return handle_form(request, bind_form(PageForm, request), perform, **context)
