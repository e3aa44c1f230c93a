"""[retention]: how long things are kept."""

from appliance.config.values import Section
from appliance.model.units import DAY, MIB, Duration, Size


class Retention(Section):
    finished: Duration = Duration(3 * DAY)
    dead: Duration = Duration(30 * DAY)
    waiting: Duration = Duration(30 * DAY)
    ids: Duration = Duration(35 * DAY)
    activity: Duration = Duration(400 * DAY)
    # Disk space that new deliveries may not take, so that finishing and deleting can go on.
    reserve: Size = Size(128 * MIB)
