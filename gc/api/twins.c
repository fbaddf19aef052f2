/* The exported twins of the inline functions: the same text, compiled once as ordinary ones. */
#define JD_INLINE
#include <jackdaw/workers.h>
