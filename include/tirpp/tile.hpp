// Tiles: matrices in shared memory and in registers, and what a group of threads does with them.
#pragma once

#include "tirpp/lang.hpp"
#include "tirpp/tile/collectives.hpp"
#include "tirpp/tile/operations.hpp"
#include "tirpp/tile/operators.hpp"
#include "tirpp/tile/pipeline.hpp"
#include "tirpp/tile/random.hpp"
#include "tirpp/tile/reductions.hpp"
#include "tirpp/tile/shapes.hpp"
#include "tirpp/tile/sorting.hpp"
#include "tirpp/tiling/explain.hpp"
