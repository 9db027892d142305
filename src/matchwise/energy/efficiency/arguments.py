"""Check what a study of bills was asked for, and read its homes and bills."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from matchwise.design.match import checked_method
from matchwise.design.method import Method
from matchwise.design.panel.matching import links_needed
from matchwise.energy.efficiency.homes import ROLES as HOME_ROLES
from matchwise.energy.efficiency.homes import Homes, read_homes, with_controls_decided
from matchwise.energy.efficiency.matching import DEFAULT_METHOD, columns_of_homes
from matchwise.energy.efficiency.options import Options
from matchwise.energy.efficiency.usage.billing import Billing, read_billing
from matchwise.energy.inputs.bills.layouts import ROLES as BILL_ROLES
from matchwise.energy.inputs.downloads import open_readings
from matchwise.energy.inputs.participants import Recruitment, checked_recruitment
from matchwise.energy.inputs.weather import ROLES as WEATHER_ROLES
from matchwise.errors import MatchwiseError
from matchwise.io import partitions
from matchwise.io.frames import Frame
from matchwise.io.options import ReadOptions
from matchwise.io.reader import FilePath
from matchwise.options import require_choice
from matchwise.runtime.cluster import Client

_ROLES = dict.fromkeys([*BILL_ROLES, "participant_id", "treated", *HOME_ROLES, *WEATHER_ROLES])


class HomesAndBills(NamedTuple):
    """``options`` have any choice that was left open made."""

    homes: Homes
    billings: list[Billing]
    options: Options


@dataclass(frozen=True, kw_only=True)
class Arguments:
    """The checked arguments that savings and plans share."""

    design: Recruitment
    method: Method
    options: Options
    columns: Mapping[str, str]
    reading: ReadOptions

    @classmethod
    def checked(
        cls,
        design: Recruitment,
        method: Method | None,
        columns: Mapping[str, str] | None,
        reading: ReadOptions | None,
        options: Mapping[str, Any],
    ) -> "Arguments":
        design = checked_recruitment(design)
        method = DEFAULT_METHOD if method is None else checked_method(method)
        # An experiment matches only when its result is shown, which would be a late time to refuse.
        if not method.makes_links:
            raise links_needed(method)
        for role in columns or {}:
            require_choice("A role in columns", role, _ROLES)
        for name in options:
            require_choice("An option of savings", name, [field.name for field in fields(Options)])
        return cls(
            design=design,
            method=method,
            options=Options(**options),
            columns=dict(columns or {}),
            reading=reading or ReadOptions(),
        )

    @property
    def opt_in(self) -> bool:
        return self.design == "opt-in"

    def refuse_idle_weather(self, *, has_weather: bool, has_typical: bool) -> None:
        """Refuse any option that needs weather, if there is none."""
        options = self.options
        needing_weather = {
            "typical_weather=": has_typical,
            "Naming a weather column": bool(self.columns.keys() & WEATHER_ROLES.keys()),
            "model='degree-days'": options.model == "degree-days",
            "temperature_unit=": options.temperature_unit is not None,
            "heating_base=": options.heating_base is not None,
            "cooling_base=": options.cooling_base is not None,
        }
        for name, is_set in needing_weather.items():
            if is_set and not has_weather:
                raise MatchwiseError(f"{name} needs daily temperatures. Give them as weather=.")

    def read(
        self,
        bills: partitions.Source,
        participants: FilePath | Frame,
        client: Client,
        planned_enrolment: str | None = None,
    ) -> HomesAndBills:
        parts = open_readings(bills, self.columns, self.reading, of_bills=True)
        header = partitions.header(parts).names()
        homes = read_homes(
            participants,
            self.options,
            self.columns,
            self.reading,
            readings=("bills", header),
            opt_in=self.opt_in,
            also_used=columns_of_homes(self.method),
            planned_enrolment=planned_enrolment,
        )
        options = with_controls_decided(self.options, homes, self.opt_in)
        billings = read_billing(parts, header, homes, options, self.columns, client)
        return HomesAndBills(homes, billings, options)
