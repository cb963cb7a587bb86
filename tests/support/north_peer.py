"""North's side of its bus, in Python's Zenoh and Google's protobuf. It shares no code with ours."""

import io
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from PIL import Image

from .product import origami
from .rig import LENIENT, subnet
from .serving import zenoh_session

# Each message's fields, numbered from 1. A star marks a list, and a dash a number left out.
SCHEMA = {
    "Stamp": "sec:int32 nanosec:int32",
    "Header": "stamp:Stamp key:string frame_id:string sys_time:Stamp seq:uint32",
    "Vector3": "x:float y:float z:float",
    "Wrench": "force:Vector3 torque:Vector3",
    "Joint": "name:*string position:*float velocity:*float effort:*float",
    "Arm": "header:Header - joint:Joint wrench:Wrench error_code:uint32",
    "Hand": "header:Header joint:Joint",
    "Jpeg": "header:Header format:string data:bytes",
    "Tactile": "header:Header - force6d:Wrench raw_image:Jpeg deform_image:Jpeg",
    "Vision": "header:Header image_right:Jpeg image_left:Jpeg fish_right:Jpeg fish_left:Jpeg",
    "Motor": "id:uint32 name:string position:double velocity:double current:double "
    "temperature:double torque:double faults:uint32 state:uint32 is_enabled:bool is_error:bool "
    "timestamp:int64",
    "Motors": "motors:*Motor timestamp:int64 total_count:uint32",
    "MotorCommand": "motor_id:uint32 command:string value:double unit:string",
    "MotorCommands": "commands:*MotorCommand timestamp:int64",
    "Mode": "header:Header operation_mode:int32 state:int32 sub_state:int32",
    "State": "left_hand:Hand right_hand:Hand tactile:*Tactile left_arm:Arm right_arm:Arm "
    "neck:Hand motor:Motors",
    "Observation": "header:Header reward:double timestamp:double on_sleep:bool robot_state:State "
    "vision:Vision mode:Mode language:string",
    "Action": "left_glove:Hand right_glove:Hand left_arm:Arm right_arm:Arm neck:Hand "
    "motor:MotorCommands",
}
EYES = {
    "head_left": "image_left",
    "head_right": "image_right",
    "wrist_left": "fish_left",
    "wrist_right": "fish_right",
}
LIMBS = {
    "left_arm": slice(0, 7),
    "left_hand": slice(7, 29),
    "right_arm": slice(29, 36),
    "right_hand": slice(36, 58),
}


def message_classes():
    file = descriptor_pb2.FileDescriptorProto(name="north.proto", syntax="proto3")
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, text in enumerate(fields.split(), 1):
            if text == "-":
                continue
            field_name, kind = text.replace("*", "").split(":")
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if "*" in text else field.LABEL_OPTIONAL
            if kind in SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [
        message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        for name in ["Observation", "Action"]
    ]


Observation, Action = message_classes()


def jpeg(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", **options)
    return file.getvalue()


def observe(robot):
    """The robot's clock is an hour behind, and its lists are in a new order each time."""
    message, random, now = Observation(), np.random.default_rng(), time.time() - 3600
    state, stamp = message.robot_state, {"sec": int(now), "nanosec": int(now % 1 * 1e9)}
    for name, joints in LIMBS.items():
        joint = {"position": robot.angles[joints], "effort": robot.torques[joints]}
        limb = getattr(state, name)
        limb.MergeFrom(type(limb)(header={"stamp": stamp}, joint=joint))
    for motor in random.permutation(7):
        values = {"position": robot.angles[58 + motor], "torque": robot.torques[58 + motor]}
        state.motor.motors.add(id=motor + 1, timestamp=int(now * 1e3), **values)
    for channel in random.permutation(10):
        wrench = robot.channels[channel].reshape(2, 3)
        force, torque = (dict(zip("xyz", vector, strict=True)) for vector in wrench)
        state.tactile.add(
            header={"stamp": stamp, "key": robot.keys[channel]},
            force6d={"force": force, "torque": torque},
            deform_image={"data": robot.pictures["tactile_deform"]},
            raw_image={"data": robot.pictures["tactile_raw"]},
        )
    for name, field in EYES.items():
        picture = getattr(message.vision, field)
        picture.MergeFrom(type(picture)(header={"stamp": stamp}, data=robot.pictures[name]))
    message.mode.operation_mode, message.language = robot.mode, robot.language
    return message.SerializeToString()


@contextmanager
def north_peer(folder, angles, period=0.02):
    """A robot whose attributes can be changed while it publishes."""
    names = [*EYES, "tactile_deform", "tactile_raw"]
    robot = SimpleNamespace(
        angles=angles,
        torques=np.arange(1, 66) / 1000,
        channels=np.arange(60).reshape(10, 6) / 8,
        keys=[str(channel) for channel in range(10)],
        pictures={it: jpeg(np.zeros((8, 8 + i, 3), np.uint8)) for i, it in enumerate(names)},
        mode=2,
        language="",
        actions=[],
        description=folder / "north.toml",
    )
    address = f"{subnet()}.1"
    text = origami("describe", "north").stdout.replace("<robot address>", address)
    robot.description.write_text(f"waive_real_time = true\n{text}{LENIENT}")

    def take(sample):
        robot.actions.append(Action.FromString(sample.payload.to_bytes()))

    def publish():
        while not is_over.wait(period):
            session.put("north_observation", observe(robot))

    is_over, thread = threading.Event(), threading.Thread(target=publish)
    with zenoh_session("router", listen=[f"tcp/{address}:7449"]) as session:
        robot.session = session
        session.declare_subscriber("inference/action", take)
        thread.start()
        try:
            yield robot
        finally:
            is_over.set()
            thread.join()
