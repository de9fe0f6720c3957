"""A robot's control step in C: from its raw sensors, through the policy, to its joints' targets."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...base.errors import ConfigError
from .program import initializer, literal

_COMMENTS = {
    "angular_velocity": "The gyroscope, in rad/s about forwards, left and up.",
    "gravity": "Its direction in that frame, which is (0, 0, -1) when level.",
    "command": "The forward speed, the speed to the left, and the yaw rate.",
    "angles": "As the joints measure them, in radians.",
    "speeds": "In rad/s.",
}
# The C for entry `i` of each stock part of the observation.
_ENTRIES = {
    "angular_velocity": "sensors->angular_velocity[i]",
    "gravity": "sensors->gravity[i]",
    "command": "sensors->command[i]",
    "angles": "sensors->angles[i] - {name}_default_angles[i]",
    "speeds": "sensors->speeds[i]",
    "action": "robot->action[i]",
    "clock": "is_stepping ? (float)sin(TURN * (robot->cycle + 0.25 * i)) : 0",
}
_BY_JOINT = ("default_angles", "stiffness", "damping", "effort_limits")
_NO_LIMIT = 1e9


class ControlStep:
    """Writes the C for the deployment record `robot`. All its names begin with `name`."""

    def __init__(self, name: str, robot: Mapping[str, Any], inputs: Sequence[str], state_size: int):
        if list(inputs) not in (["sensors"], ["scan", "sensors"]):
            raise ConfigError(
                "This robot's policy sees what only a simulator knows, so it has no control step "
                "in C. Train it with policy_inputs of 'sensors' and 'scan' only, or distill it."
            )
        self._name = name
        self._robot = robot
        self._state_size = state_size
        self._scan_size = len(robot["scan_points"]) if "scan" in inputs else 0
        self._joints = len(robot["joints"])
        self._parts = robot["observation"]
        self._fields = {
            part["name"]: "extra_" + re.sub(r"[^A-Za-z0-9_]", "_", part["name"])
            for part in self._parts
            if part.get("own") or part["name"] not in _ENTRIES
        }
        if len(set(self._fields.values())) < len(self._fields):
            raise ConfigError(
                f"Some of these observations make one name in C: {list(self._fields)}."
            )

    def header(self) -> str:
        name = self._name
        joints = f"{name.upper()}_JOINTS"
        sizes = dict.fromkeys(_COMMENTS, "3") | {"angles": joints, "speeds": joints}
        fields = [f"    float {key}[{sizes[key]}]; /* {text} */" for key, text in _COMMENTS.items()]
        if self._scan_size:
            fields += [
                "    /* The ground's height at each of the JSON's scan_points, in m and upwards.",
                f"       It is 0 at {self._robot['standing_height']:.4f} m below the trunk. */",
                f"    float scan[{self._scan_size}];",
            ]
        for part in self._parts:
            if field := self._fields.get(part["name"]):
                fields.append(f"    float {field}[{int(part['size'])}]; /* As in training. */")
        arrays = [f"extern const float {name}_{key}[{joints}];" for key in _BY_JOINT]
        memory = f"    float policy_state[{self._state_size}];\n" if self._state_size else ""
        newline = "\n"
        return f"""
#define {joints} {self._joints}
#define {name.upper()}_CONTROL_SECONDS {literal(self._robot["control_seconds"])}

/* Every array by joint is in this order. Drive each motor with
   torque = stiffness * (target - angle) - damping * speed, within its effort limit. */
extern const char *const {name}_joint_names[{joints}];
{newline.join(arrays)}

typedef struct {{
{newline.join(fields)}
}} {name}_sensors;

/* All that is kept from one step to the next. */
typedef struct {{
    double cycle; /* How far the gait is, from 0 to 1. */
    int32_t steps_until_it_stands;
    float action[{joints}];
    float targets[{joints}];
{memory}}} {name}_robot;

/* Call this first, while the robot stands in its default angles. */
void {name}_reset({name}_robot *robot);

/* Call this once in each control step. It returns 0. If a sensor's value is not finite, it returns
   1, repeats the last targets, and changes nothing. */
int {name}_step({name}_robot *robot, const {name}_sensors *sensors, float targets[{joints}]);
"""

    def source(self) -> str:
        name = self._name
        robot = self._robot
        joints = f"{name.upper()}_JOINTS"
        seconds = float(robot["control_seconds"])
        # A run from before there were limits of speed has none.
        speeds = robot.get("speed_limits", [_NO_LIMIT] * self._joints)
        public = {f"{name}_{key}": robot[key] for key in _BY_JOINT}
        private = {key: robot[key] for key in ("step_angles", "step_phases")}
        private["most_change"] = [speed * seconds for speed in speeds]
        arrays = [
            f"{linkage}const float {key}[{joints}] = {initializer(map(literal, values))};"
            for linkage, group in (("", public), ("static ", private))
            for key, values in group.items()
        ]
        names = "".join(f"    {_string(joint)},\n" for joint in robot["joints"])
        sensors_size = sum(int(part["size"]) for part in self._parts)
        size = sensors_size + self._scan_size
        fillings = list(map(self._filling, self._parts))
        scan = ""
        if self._scan_size:
            scan = f"observation + {sensors_size}, "
            fillings.append(f"    memcpy({scan}sensors->scan, sizeof sensors->scan);")
        memory = ", robot->policy_state" if self._state_size else ""
        newline = "\n"
        return f"""
#define TURN 6.283185307179586
#define ACTION_SCALE {literal(robot["action_scale"])}

const char *const {name}_joint_names[{joints}] = {{
{names}}};
{newline.join(arrays)}

void {name}_reset({name}_robot *robot)
{{
    memset(robot, 0, sizeof *robot);
    memcpy(robot->targets, {name}_default_angles, sizeof robot->targets);
}}

int {name}_step({name}_robot *robot, const {name}_sensors *sensors, float targets[{joints}])
{{
    /* Once told to stand, the robot goes on stepping for a moment, so that it does not tip over. */
    const float *command = sensors->command;
    const int is_moving = command[0] != 0 || command[1] != 0 || command[2] != 0;
    const int is_stepping = is_moving || robot->steps_until_it_stands > 0;

    float observation[{size}];
{newline.join(fillings)}
    for (int i = 0; i < {size}; i++)
        if (!isfinite(observation[i])) {{
            memcpy(targets, robot->targets, sizeof robot->targets);
            return 1;
        }}
    {name}_act({scan}observation{memory}, robot->action);

    for (int i = 0; i < {joints}; i++) {{
        const float wave = (float)sin(TURN * (robot->cycle + step_phases[i]));
        const float lift = is_stepping && wave > 0 ? wave : 0;
        const float offset = lift * step_angles[i] + ACTION_SCALE * robot->action[i];
        const float change = {name}_default_angles[i] + offset - robot->targets[i];
        robot->targets[i] += fmaxf(-most_change[i], fminf(change, most_change[i]));
        targets[i] = robot->targets[i];
    }}

    robot->cycle = fmod(robot->cycle + {seconds / float(robot["gait_seconds"])!r}, 1);
    if (is_moving)
        robot->steps_until_it_stands = {round(robot["stopping_seconds"] / seconds)};
    else if (is_stepping)
        robot->steps_until_it_stands--;
    return 0;
}}
"""

    def _filling(self, part: Mapping[str, Any]) -> str:
        if field := self._fields.get(part["name"]):
            entry = f"sensors->{field}[i]"
        else:
            entry = _ENTRIES[part["name"]].format(name=self._name)
        start, size = int(part["start"]), int(part["size"])
        return f"    for (int i = 0; i < {size}; i++) observation[{start} + i] = {entry};"


def _string(text: str) -> str:
    """Returns a C string in which only letters, digits and a few signs stand for themselves."""
    escaped = re.sub(rb"[^\w./-]", lambda found: b"\\%03o" % ord(found[0]), text.encode())
    return f'"{escaped.decode()}"'
