// Four threads in one arena reuse each other's addresses. Each makes 2 * ROUNDS + 1 calls, and a destructor frees its last block.
#include "common.h"

static pthread_key_t key;

static void *work(void *unused) {
    for (int round = 0; round < ROUNDS; round++) free(opaque(realloc(opaque(malloc(1500)), 5000)));
    pthread_setspecific(key, malloc(MIB / 16));
    return unused;
}

int main(void) {
    pthread_t threads[4];
    mallopt(M_ARENA_MAX, 1);
    pthread_key_create(&key, free);
    for (int index = 0; index < 4; index++) CHECK(pthread_create(&threads[index], NULL, work, NULL) == 0);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
    return 0;
}
