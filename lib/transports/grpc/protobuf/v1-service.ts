import { V1 } from '../../../protocol/dialect.js';
import { ROLES, STATES } from '../../../protocol/validation/enums.js';
import { AgentCard } from './card-messages.js';
import { bool, bytes, enumeration, int32, message, string } from './codec.js';
import { type Service, taskMessages } from './service.js';
import { Empty, Struct, Timestamp, Value } from './well-known.js';

const Part = message({
  text: [1, string],
  raw: [2, bytes],
  url: [3, string],
  data: [4, Value],
  metadata: [5, Struct],
  filename: [6, string],
  mediaType: [7, string],
});

const Message = message({
  messageId: [1, string],
  contextId: [2, string],
  taskId: [3, string],
  role: [4, enumeration(ROLES)],
  parts: [5, Part, 'parts'],
  metadata: [6, Struct],
  extensions: [7, string, 'repeated'],
  referenceTaskIds: [8, string, 'repeated'],
});

const Artifact = message({
  artifactId: [1, string],
  name: [2, string],
  description: [3, string],
  parts: [4, Part, 'repeated'],
  metadata: [5, Struct],
  extensions: [6, string, 'repeated'],
});

const { Task, streamResponse } = taskMessages(Message, Artifact, STATES);
const Response = streamResponse({ metadata: [4, Struct] });

const tenant = [1, string] as const;

const PushConfig = message({
  tenant,
  id: [2, string],
  taskId: [3, string],
  url: [4, string],
  token: [5, string],
  authentication: [6, message({ scheme: [1, string], credentials: [2, string] })],
});
const PushConfigName = message({ tenant, taskId: [2, string], id: [3, string] });

const Configuration = message({
  acceptedOutputModes: [1, string, 'repeated'],
  taskPushNotificationConfig: [2, PushConfig],
  historyLength: [3, int32],
  returnImmediately: [4, bool],
});

const Send = message({
  tenant,
  message: [2, Message],
  configuration: [3, Configuration],
  metadata: [4, Struct],
});

/** The service of A2A 1.0. */
export const V1_SERVICE: Service = {
  name: 'lf.a2a.v1.A2AService',
  dialect: V1,
  methods: {
    SendMessage: [Send, Response],
    SendStreamingMessage: [Send, Response],
    GetTask: [message({ tenant, id: [2, string], historyLength: [3, int32] }), Task],
    ListTasks: [
      message({
        tenant,
        contextId: [2, string],
        status: [3, enumeration(STATES)],
        pageSize: [4, int32],
        pageToken: [5, string],
        historyLength: [6, int32],
        statusTimestampAfter: [7, Timestamp],
        includeArtifacts: [8, bool],
      }),
      message({
        tasks: [1, Task, 'repeated'],
        nextPageToken: [2, string],
        pageSize: [3, int32],
        totalSize: [4, int32],
      }),
    ],
    CancelTask: [message({ tenant, id: [2, string], metadata: [3, Struct] }), Task],
    SubscribeToTask: [message({ tenant, id: [2, string] }), Response],
    CreateTaskPushNotificationConfig: [PushConfig, PushConfig],
    GetTaskPushNotificationConfig: [PushConfigName, PushConfig],
    ListTaskPushNotificationConfigs: [
      message({
        taskId: [1, string],
        pageSize: [2, int32],
        pageToken: [3, string],
        tenant: [4, string],
      }),
      message({ configs: [1, PushConfig, 'repeated'], nextPageToken: [2, string] }),
    ],
    DeleteTaskPushNotificationConfig: [PushConfigName, Empty],
    GetExtendedAgentCard: [message({ tenant }), AgentCard],
  },
};
