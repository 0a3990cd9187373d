// `big_heap SIZE MIB` fills so many MiB with objects of that size, frees a third, says "ready", and sleeps.
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <new>

struct Node {
    virtual ~Node() {}
    Node *next;
};

int main(int count, char **arguments) {
    if (count != 3) return 2;
    size_t size = strtoul(arguments[1], nullptr, 10), blocks = (strtoul(arguments[2], nullptr, 10) << 20) / size;
    Node *lists[3] = {};
    for (size_t at = 0; at < blocks; at++) {
        void *block = malloc(size - 8);
        memset(block, 1, size - 8);
        Node *node = new (block) Node;
        node->next = lists[at % 3];
        lists[at % 3] = node;
    }
    for (Node *node = lists[0], *next; node; node = next) next = node->next, free(node);
    return write(1, "ready\n", 6) < 0 || pause();
}
