/* A ResNet behind a C interface. The shared library exports these functions and nothing else. */
#pragma once

#include <stdint.h> /* NOLINT(modernize-deprecated-headers): this is C */

#ifdef __cplusplus
extern "C" {
#endif

enum { classifier_logits = 1000 };

/* One thread uses a classifier at a time. */
struct classifier;

/* `path` is a model folder. These two give NULL if they fail. A clone is for another thread, and shares the weights. */
struct classifier* classifier_open(const char* path);
struct classifier* classifier_clone(const struct classifier* original);
void classifier_close(struct classifier* closed);

/* Reads normalised images [count, 3, height, width] and writes logits [count, classifier_logits], both in the caller's
 * memory. It gives 0, or -1 if it fails. */
int classifier_run(struct classifier* used, const float* images, int64_t count, int64_t height, int64_t width,
                   float* logits);

/* NULL past the last label. */
const char* classifier_label(const struct classifier* used, int number);

/* Why this thread's last failure came about. */
const char* classifier_error(void); /* NOLINT(modernize-redundant-void-arg): this is C */

#ifdef __cplusplus
}
#endif
