// What the two n-body codes share. A version is a set of six switches, one bit each.
#pragma once

enum : int { FTZ = 1, RSQRT = 2, VERSIONS = 64 };
enum : int { CONST = 4, PEEL = 8, SHMEM = 16, UNROLL = 32 };  // all pairs
enum : int { SORT = 4, VOLA = 8, VOTE = 16, WARP = 32 };      // Barnes-Hut

constexpr int TILE = 256, TREE_BLOCK = 128, MAX_DEPTH = 32;
constexpr int ROW = 9;  // a cell's children, then -1
constexpr double SOFTENING = 0.05, OPENING_ANGLE = 0.5;

template <class Real>
struct alignas(16) Body {
  Real x, y, z, mass;
};

template <class Real>
struct Problem {
  int bodies;
  int slices;               // all pairs shares the sources among this many blocks, so that few bodies fill a card
  const Body<Real>* nodes;  // the bodies, then the tree's cells from the root on
  const int* children;
  const int* order;  // the bodies as a walk of the tree meets them
  Real root_reach2;  // the squared distance within which a child of the root must be opened
  Real softening2;
  Body<Real>* accelerations;  // bodies x slices
};

enum Code { ALL_PAIRS, BARNES_HUT };

// Flushing is a compiler option, so kernels.cu is compiled twice and each object holds half of the versions.
template <int FLUSHES, class Real>
const void* kernel_of(Code code, int switches, const Problem<Real>& problem);
