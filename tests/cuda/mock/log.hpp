// A driver that runs nothing, and counts what it is asked. MOCK_SM is its GPU's architecture, and MOCK_VERSION its own
// version. It takes a cubin from any NVRTC, but no PTX if it is told a version. MOCK_SHIFT is how far the device's
// address of any memory is from the host's.
#pragma once

struct MockLog {
  long launches;
  long cubins;
  long ptx;
  long others;  ///< All calls but those above, and those that only ask for a context or a capture.
};

extern "C" MockLog mock_log;
