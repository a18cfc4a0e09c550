"""Holds <tirpp/dlpack.hpp> against what NumPy exports and imports. The argument is the library of exchange.cpp."""

import ctypes as c
import os
import sys
import unittest
import weakref

import numpy as np


class Tensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("dtype", c.c_uint32),
        ("shape", c.c_void_p),
        ("strides", c.c_void_p),
        ("byte_offset", c.c_uint64),
    ]


class Managed(c.Structure):
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("context", c.c_void_p),
        ("deleter", c.c_void_p),
        ("flags", c.c_uint64),
        ("tensor", Tensor),
    ]


class Refusal(Exception):
    pass


LIBRARY = c.CDLL(sys.argv.pop(1))
c.pythonapi.PyCapsule_GetPointer.restype = c.c_void_p
c.pythonapi.PyCapsule_New.restype = c.py_object
# A capsule keeps a pointer to its name.
VERSIONED, USED_VERSIONED = b"dltensor_versioned", b"used_dltensor_versioned"
LEGACY, USED_LEGACY = b"dltensor", b"used_dltensor"


def call(name: str, *arguments: object) -> None:
    function = LIBRARY[name]
    function.restype = c.c_char_p
    if error := function(*arguments):
        raise Refusal(error.decode())


def consume(capsule: object, name: bytes, used: bytes) -> int:
    address = c.pythonapi.PyCapsule_GetPointer(c.py_object(capsule), name)
    c.pythonapi.PyCapsule_SetName(c.py_object(capsule), used)
    return address


def exported(array: np.ndarray) -> Managed:
    return Managed.from_address(consume(array.__dlpack__(max_version=(1, 0)), VERSIONED, USED_VERSIONED))


def imported(managed: Managed) -> np.ndarray:
    class Producer:
        def __dlpack__(self, **_: object) -> object:
            return c.pythonapi.PyCapsule_New(c.byref(managed), VERSIONED, None)

    return np.from_dlpack(Producer())


def result_of(name: str, *arguments: object) -> Managed:
    result = c.POINTER(Managed)()
    call(name, *arguments, c.byref(result))
    return result.contents


def through(array: np.ndarray, const: str = "") -> np.ndarray:
    return imported(result_of("pass_through", (const + array.dtype.name).encode(), c.byref(exported(array))))


def counting() -> np.ndarray:
    return np.arange(24, dtype=np.float32).reshape(4, 6).copy()


class Exchange(unittest.TestCase):
    def test_a_kernel_writes_a_slice_in_place_in_each_form(self) -> None:
        array, expected = counting(), counting()
        part = array[1::2, 2:5]
        references = sys.getrefcount(part)
        call("increment_versioned", c.byref(exported(part)))
        call("increment_legacy", c.c_void_p(consume(part.__dlpack__(), LEGACY, USED_LEGACY)))
        self.assertEqual(sys.getrefcount(part), references)
        call("increment_borrowed", c.byref(exported(part).tensor))
        self.assertEqual(sys.getrefcount(part), references + 1)
        expected[1::2, 2:5] += 3
        np.testing.assert_array_equal(array, expected)

    def test_an_offset_and_missing_strides_are_honoured(self) -> None:
        array, expected = counting(), counting()
        managed = exported(array[:2])
        managed.tensor.byte_offset, managed.tensor.strides = 24, None
        call("increment_versioned", c.byref(managed))
        expected[1:3] += 1
        np.testing.assert_array_equal(array, expected)

    def test_each_type_and_layout_comes_back_as_the_same_memory(self) -> None:
        for dtype in ("bool", "int8", "uint16", "int32", "uint64", "float16", "float32", "float64"):
            array = counting().astype(dtype)
            for part in (array, array.T, array[::2, 1::3], array[1, 2, ...], array[1:2][::-1], array[:0, ::-1]):
                back = through(part)
                np.testing.assert_array_equal(back, part, strict=True)
                self.assertTrue(part.size == 0 or back.ctypes.data == part.ctypes.data)
                self.assertTrue(back.flags.writeable)

    def test_memory_lives_as_long_as_its_last_holder(self) -> None:
        array = counting()
        alive = weakref.ref(array)
        back = through(array)
        del array
        self.assertIsNotNone(alive())
        del back
        self.assertIsNone(alive())

    def test_read_only_memory_stays_so(self) -> None:
        rows = np.broadcast_to(counting()[0], (3, 6))
        back = through(rows, "const ")
        np.testing.assert_array_equal(back, rows)
        self.assertFalse(back.flags.writeable)

    def test_a_refusal_says_why_and_releases_the_array_untouched(self) -> None:
        frozen = counting()
        frozen.flags.writeable = False
        odd = np.zeros(25, np.uint8)[1:].view(np.float32).reshape(2, 3)
        for message, array, change in [
            ("exchange.cpp:.* must hold float32, but holds float64", counting().astype(float), None),
            ("must hold float32", counting().astype(np.complex64), None),
            (r"strides \(-6, 1\)", counting()[::-1], None),
            ("read-only", frozen, None),
            ("'x' must have the stride 1", counting().T, None),
            ("'x' must be aligned", odd, None),
            ("version 2.0", counting(), lambda managed: setattr(managed, "version", (2, 0))),
            ("device of type 10", counting(), lambda managed: setattr(managed.tensor, "device", (10, 0))),
            ("no CUDA device", counting(), lambda managed: setattr(managed.tensor, "device", (2, 99))),
            ("no shape", counting(), lambda managed: setattr(managed.tensor, "shape", None)),
            ("not memory of", counting(), lambda managed: setattr(managed.tensor, "data", None)),
        ]:
            before, references = array.copy(), sys.getrefcount(array)
            managed = exported(array)
            if change:
                change(managed)
            with self.assertRaisesRegex(Refusal, message):
                call("increment_versioned", c.byref(managed))
            self.assertEqual(sys.getrefcount(array), references, message)
            np.testing.assert_array_equal(array, before)

    def test_numpy_keeps_a_view_of_a_tensor_that_has_ended(self) -> None:
        np.testing.assert_array_equal(imported(result_of("export_columns", False)), [[1, 2], [4, 5]])

    @unittest.skipUnless(LIBRARY.gpu_count() or "TIRPP_REQUIRE_CUDA" in os.environ, "there is no CUDA device")
    def test_memory_on_a_gpu_names_its_device_and_is_used_in_place(self) -> None:
        managed = result_of("export_columns", True)
        self.assertEqual(list(managed.tensor.device), [2, LIBRARY.gpu_count() - 1])
        call("increment_borrowed", c.byref(managed.tensor))
        values = (c.c_float * 4)()
        call("copy_out", c.byref(managed.tensor), values)
        self.assertEqual(list(values), [2, 3, 5, 6])
        call("increment_versioned", c.byref(managed))


unittest.main()
