/* Usage: run_shader SHADER.spv GROUP_COUNT FILE...
 * Runs a compute shader on Vulkan's first CPU device. Each FILE is the storage buffer of the next
 * binding, and the last one is written back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

enum { MAX_DEVICE_COUNT = 16, MAX_BUFFER_COUNT = 4 };

#define REQUIRE(condition) require_success(condition, #condition)
#define VK_CALL(call) require_success((call) == VK_SUCCESS, #call)

typedef struct byte_array {
    void *data;
    size_t size;
} byte_array;

static void require_success(int is_successful, const char *description)
{
    if (!is_successful) {
        fprintf(stderr, "run_shader: failed: %s\n", description);
        exit(EXIT_FAILURE);
    }
}

static byte_array read_file(const char *path)
{
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fseek(file, 0, SEEK_END) == 0);
    byte_array contents = {.size = (size_t)ftell(file)};
    contents.data = malloc(contents.size);
    REQUIRE(contents.data && fseek(file, 0, SEEK_SET) == 0);
    REQUIRE(fread(contents.data, 1, contents.size, file) == contents.size && fclose(file) == 0);
    return contents;
}

static VkPhysicalDevice find_cpu_device(void)
{
    VkInstance instance;
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
    VK_CALL(vkCreateInstance(&info, NULL, &instance));
    VkPhysicalDevice devices[MAX_DEVICE_COUNT];
    uint32_t count = MAX_DEVICE_COUNT;
    VK_CALL(vkEnumeratePhysicalDevices(instance, &count, devices));
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties properties;
        vkGetPhysicalDeviceProperties(devices[i], &properties);
        if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU)
            return devices[i];
    }
    require_success(0, "no CPU device: install mesa-vulkan-drivers");
    return VK_NULL_HANDLE;
}

static VkDevice create_device(void)
{
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
    VkDevice device;
    VK_CALL(vkCreateDevice(find_cpu_device(), &info, NULL, &device));
    return device;
}

/* A CPU device has one memory type, which is coherent. */
static VkBuffer load_buffer(VkDevice device, const char *path, byte_array *mapping)
{
    byte_array contents = read_file(path);
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = contents.size,
                               .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    VkBuffer buffer;
    VK_CALL(vkCreateBuffer(device, &info, NULL, &buffer));
    VkMemoryRequirements requirements;
    vkGetBufferMemoryRequirements(device, buffer, &requirements);
    VkMemoryAllocateInfo allocation = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                       .allocationSize = requirements.size};
    VkDeviceMemory memory;
    VK_CALL(vkAllocateMemory(device, &allocation, NULL, &memory));
    VK_CALL(vkBindBufferMemory(device, buffer, memory, 0));
    VK_CALL(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, &mapping->data));
    memcpy(mapping->data, contents.data, mapping->size = contents.size);
    free(contents.data);
    return buffer;
}

static VkDescriptorSetLayout create_set_layout(VkDevice device, uint32_t buffer_count)
{
    VkDescriptorSetLayoutBinding bindings[MAX_BUFFER_COUNT];
    for (uint32_t i = 0; i < buffer_count; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo info = {.sType =
                                                VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                            .bindingCount = buffer_count,
                                            .pBindings = bindings};
    VkDescriptorSetLayout layout;
    VK_CALL(vkCreateDescriptorSetLayout(device, &info, NULL, &layout));
    return layout;
}

static VkDescriptorSet allocate_set(VkDevice device, VkDescriptorSetLayout layout)
{
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, MAX_BUFFER_COUNT};
    VkDescriptorPoolCreateInfo pool_info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                            .maxSets = 1,
                                            .poolSizeCount = 1,
                                            .pPoolSizes = &size};
    VkDescriptorSetAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                        .descriptorSetCount = 1,
                                        .pSetLayouts = &layout};
    VK_CALL(vkCreateDescriptorPool(device, &pool_info, NULL, &info.descriptorPool));
    VkDescriptorSet set;
    VK_CALL(vkAllocateDescriptorSets(device, &info, &set));
    return set;
}

static VkPipeline create_pipeline(VkDevice device, const char *path, VkPipelineLayout layout)
{
    byte_array code = read_file(path);
    VkShaderModuleCreateInfo module = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                       .codeSize = code.size,
                                       .pCode = code.data};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main"},
        .layout = layout};
    VK_CALL(vkCreateShaderModule(device, &module, NULL, &info.stage.module));
    free(code.data);
    VkPipeline pipeline;
    VK_CALL(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    return pipeline;
}

static void dispatch_shader(VkDevice device, const char *path, VkDescriptorSetLayout set_layout,
                            VkDescriptorSet set, uint32_t group_count)
{
    VkPipelineLayoutCreateInfo layout_info = {.sType =
                                                  VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                              .setLayoutCount = 1,
                                              .pSetLayouts = &set_layout};
    VkPipelineLayout layout;
    VK_CALL(vkCreatePipelineLayout(device, &layout_info, NULL, &layout));
    VkCommandPoolCreateInfo pool_info = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandBufferCount = 1};
    VK_CALL(vkCreateCommandPool(device, &pool_info, NULL, &info.commandPool));
    VkCommandBuffer commands;
    VK_CALL(vkAllocateCommandBuffers(device, &info, &commands));
    VkCommandBufferBeginInfo begin_info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VK_CALL(vkBeginCommandBuffer(commands, &begin_info));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                      create_pipeline(device, path, layout));
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, NULL);
    vkCmdDispatch(commands, group_count, 1, 1);
    VK_CALL(vkEndCommandBuffer(commands));
    VkQueue queue;
    vkGetDeviceQueue(device, 0, 0, &queue);
    VkSubmitInfo submission = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .commandBufferCount = 1,
                               .pCommandBuffers = &commands};
    VK_CALL(vkQueueSubmit(queue, 1, &submission, VK_NULL_HANDLE));
    VK_CALL(vkQueueWaitIdle(queue));
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 3 && argc <= 3 + MAX_BUFFER_COUNT);
    uint32_t buffer_count = (uint32_t)argc - 3;
    VkDevice device = create_device();
    VkDescriptorSetLayout set_layout = create_set_layout(device, buffer_count);
    VkDescriptorSet set = allocate_set(device, set_layout);
    byte_array mapping = {0};
    for (uint32_t i = 0; i < buffer_count; i++) {
        VkDescriptorBufferInfo buffer = {load_buffer(device, argv[3 + i], &mapping), 0,
                                         VK_WHOLE_SIZE};
        VkWriteDescriptorSet update = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       .dstSet = set,
                                       .dstBinding = i,
                                       .descriptorCount = 1,
                                       .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                       .pBufferInfo = &buffer};
        vkUpdateDescriptorSets(device, 1, &update, 0, NULL);
    }
    dispatch_shader(device, argv[1], set_layout, set, (uint32_t)strtoul(argv[2], NULL, 10));
    FILE *file = fopen(argv[argc - 1], "wb");
    REQUIRE(file && fwrite(mapping.data, 1, mapping.size, file) == mapping.size &&
            fclose(file) == 0);
    return EXIT_SUCCESS;
}
