"""What AWX 24.6.1 refuses, as far as our set-up could run into it. Each function names the source that it follows."""

import os
import re
from pathlib import Path

from jinja2 import StrictUndefined, UndefinedError
from jinja2.sandbox import ImmutableSandboxedEnvironment

QUESTION_TYPES = ("text", "textarea", "password", "multiplechoice", "multiselect", "integer", "float")
FIELD_KEYS = {
    "type",
    "format",
    "choices",
    "id",
    "label",
    "help_text",
    "multiline",
    "secret",
    "ask_at_runtime",
    "default",
}


class RefusedError(Exception):
    """AWX answers 400."""


def require(holds, message):
    if not holds:
        raise RefusedError(message)


def playbooks_in(project):
    """main/utils/ansible.py: skip_directory and could_be_playbook."""
    play = re.compile(r"^\s*-?\s*(hosts|(ansible\.builtin\.)?(include|import_playbook)):", re.MULTILINE)
    paths = (Path(folder, name).relative_to(project) for folder, _, names in os.walk(project) for name in names)
    return [
        str(path)
        for path in paths
        if path.suffix in (".yml", ".yaml")
        and not any(part in ("roles", "tasks", "group_vars", "host_vars") or part[0] == "." for part in path.parts[:-1])
        and play.search((project / path).read_text())
    ]


def check_survey(survey):
    """api/views/__init__.py: JobTemplateSurveySpec."""
    for key, kind in (("name", str), ("description", str), ("spec", list)):
        require(isinstance(survey.get(key), kind), f"the survey's {key} is missing or of the wrong type")
    require(survey["spec"], "the survey has no question")
    for question in survey["spec"]:
        for key, kind in (("type", str), ("question_name", str), ("variable", str), ("required", bool)):
            require(isinstance(question.get(key), kind), f"a question's {key} is missing or of the wrong type")
        require(question["type"] in QUESTION_TYPES, f"there is no question type {question['type']}")
        require(all(isinstance(question.get(key), int | None) for key in ("min", "max")), "a limit is no integer")
        require("choices" in question or not question["type"].startswith("multi"), "a question has no choices")
    variables = [question["variable"] for question in survey["spec"]]
    require(len(set(variables)) == len(variables), "a variable is asked for twice")


def launch_variables(template, answers, *, need_all=True):
    """main/models/mixins.py: SurveyJobTemplateMixin. Returns the extra variables of a launch with these answers."""
    questions = {each["variable"]: each for each in template["survey"]["spec"]} if template["survey_enabled"] else {}
    for name, question in questions.items():
        if name in answers:
            _check_answer(question, answers[name])
        else:
            require(not (need_all and question["required"]), f"{name} needs an answer")
    unasked = set(answers) - set(questions)
    require(not unasked or template["ask_variables_on_launch"], f"{sorted(unasked)} may not be given at a launch")
    return {**{name: each["default"] for name, each in questions.items() if "default" in each}, **answers}


def _check_answer(question, answer):
    name = question["variable"]
    if question["type"] == "multiplechoice":
        require(answer in question["choices"], f"{name} is not one of its choices")
    else:
        require(isinstance(answer, str), f"{name} is not text")
        require(question.get("min", 0) <= len(answer) <= question.get("max", len(answer)), f"{name} has a bad length")


def check_credential_type(made):
    """main/fields.py: CredentialTypeInputField and CredentialTypeInjectorField."""
    require(made["kind"] in ("cloud", "net"), "a custom credential type is of the kind cloud or net")
    require(set(made["inputs"]) <= {"fields", "required"}, "the inputs have an unknown key")
    require(set(made["injectors"]) <= {"file", "env", "extra_vars"}, "the injectors have an unknown key")
    for field in made["inputs"]["fields"]:
        require({"id", "label"} <= set(field) <= FIELD_KEYS, "a field lacks a key, or has an unknown one")
        require(re.fullmatch(r"[A-Za-z_]\w*", field["id"]) and field["id"] != "tower", "a field has a bad id")
        field.setdefault("type", "string")
    injected(made, {field["id"]: "EXAMPLE" for field in made["inputs"]["fields"]})


def injected(credential_type, inputs):
    """main/models/credential/__init__.py: inject_credential."""
    jinja = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
    templates = credential_type["injectors"].get("extra_vars", {})
    try:
        return {name: jinja.from_string(template).render(inputs) for name, template in templates.items()}
    except UndefinedError as error:
        raise RefusedError(f"an injector uses an undefined field: {error}") from None


def check_rrule(rrule):
    """api/serializers.py: SchedulePreviewSerializer."""
    require(len(re.findall(r"DTSTART:\d{8}T\d{6}Z ", rrule)) == 1, "the rule needs one DTSTART, with a time zone")
    require(re.search(r"RRULE:\S*INTERVAL=[1-9]", rrule), "the rule needs an INTERVAL")
    require(re.search(r"FREQ=(MINUTE|HOUR|DAI|WEEK|MONTH|YEAR)LY", rrule), "the rule's FREQ is not supported")
