// Tiles: matrices in shared memory and in registers, and what a group of threads does with them.
#pragma once

#include "tirpp/lang.hpp"
#include "tirpp/tile/operations.hpp"
#include "tirpp/tile/pipeline.hpp"
