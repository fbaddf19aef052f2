/* Windows has no such header. */
#include "unix.h"
