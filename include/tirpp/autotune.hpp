// `tp::autotune`, which picks the fastest right configuration of a kernel, and remembers it in a file.
#pragma once

#include "tirpp/tuning/autotune.hpp"
